#include "trace/body_watch.h"

#include <strata/autograd/detail/stand_in.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/modes/detail/capture.h>

#include <algorithm>

namespace strata::detail {

void BodyWatch::hear_effect(std::string_view what) {
  effect_ = effect_.empty() ? what : effect_;
  throw EffectFound(effect_);
}

void BodyWatch::hear_mode_entered(const Mode& mode) {
  if (stops_at_modes_ && has_own_effects(mode)) {
    hear_effect(enters_mode);
  }
  TraceWatch::hear_mode_entered(mode);
}

void BodyWatch::hear_question(const Tensor& /*tensor*/, bool /*answer*/) {
  hear_effect("asks whether a tensor requires grad");
}

void BodyWatch::hear_backward(std::span<const Tensor> inputs, bool /*retains_graph*/) {
  // The fakes lack the history of the operands, by which a gradient may reach any other input.
  const auto is_own = [&](const Tensor& input) {
    return input.defined() && own_tracer_.tracks(input) && tracks_grad(input);
  };
  if (inputs.empty() || !std::ranges::all_of(inputs, is_own)) {
    hear_effect("runs a backward pass to tensors from outside");
  }
}

std::function<void()> BodyWatch::add_hook(const Tensor& /*tensor*/, Hook /*hook*/) {
  hear_effect("registers a gradient hook");
}

void BodyWatch::hear_host_access() {
  if (stops_at_modes_) {
    hear_effect(looks_at_data);
  }
  Assumptions::refuse(looks_at_data);
}

void BodyWatch::finish() {
  check();
  if (stops_at_modes_ && has_failed_read_) {
    hear_effect(looks_at_data);
  }
}

void BodyWatch::check() const {
  if (!effect_.empty()) {
    throw EffectFound(effect_);
  }
}

}  // namespace strata::detail
