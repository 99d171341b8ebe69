#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/graph/graph.h>
#include <strata/modes/detail/register.h>
#include <strata/modes/fake.h>
#include <strata/modes/low_level.h>

#include <algorithm>

#include "trace/gradient_refusal.h"
#include "trace/tracer.h"

// Each is a composite that does what the traced function did. So it works under every transform,
// and a trace of the graph records it again.
namespace strata {
namespace {

void add_recorded_hook(const Tensor& self, const CallablePtr& hook) {
  if (self.requires_grad()) {
    self.register_hook(
        [hook](const Tensor& grad) { return hook->call(Values{grad})[0].as<Tensor>(); });
  }
}

void check_requires_grad(const Tensor& self, bool expected) {
  if (is_fake(self) && current_mode(Key::proxy) == nullptr) {
    return;  // Only shapes are being worked out.
  }
  if (self.requires_grad() != expected) {
    throw GuardError(
        "the traced function asked whether a {} tensor requires grad, which it {} then but {} now; "
        "trace it again with arguments like these, and in this grad mode",
        Value(self), expected ? "did" : "did not", expected ? "does not" : "does");
  }
}

bool is_inside_jvp() {
  const detail::ModeFrame* frame = detail::thread_state.frames;
  while (frame != nullptr && frame->mode->key() != Key::jvp) {
    frame = frame->next;
  }
  return frame != nullptr;
}

Tensor innermost_value(const Tensor& tensor) {
  auto* const wrapper = dynamic_cast<detail::TransformWrapper*>(tensor.impl().wrapper.get());
  return wrapper != nullptr ? innermost_value(wrapper->current(tensor)) : tensor;
}

void refuse_derivatives(const Tensor& self, const std::vector<Tensor>& sources,
                        const std::string& reason) {
  const detail::GradientRefusal refuse{reason};
  if (!is_grad_enabled()) {
    return;
  }
  if (is_inside_jvp() ||
      (!detail::tracks_grad(self) && std::ranges::any_of(sources, detail::tracks_grad))) {
    refuse(self);
  }
  if (detail::tracks_grad(self)) {
    self.register_hook(refuse);
  } else if (auto* const tracer = dynamic_cast<Tracer*>(current_mode(Key::proxy))) {
    // The new graph may be run on tensors that do require grad.
    static const Op forbid = get_op("strata::forbid_gradient");
    (void)tracer->record_effect(forbid,
                                map_tensors(Values{self, sources, reason}, innermost_value));
  }
}

}  // namespace

void detail::register_trace_effects(Library& lib) {
  lib.define("register_hook(Tensor self, Callable hook) -> ()").composite(add_recorded_hook);
  lib.define("assert_requires_grad(Tensor self, bool expected) -> ()")
      .composite(check_requires_grad);
  lib.define("forbid_gradient(Tensor self, Tensor[] sources, str reason) -> ()")
      .composite(refuse_derivatives);
}

void low_level::register_hook(const Tensor& self, const CallablePtr& hook) {
  static const Op op = get_op("strata::register_hook");
  (void)op.call({self, hook});
}

void low_level::assert_requires_grad(const Tensor& self, bool expected) {
  static const Op op = get_op("strata::assert_requires_grad");
  (void)op.call({self, expected});
}

void low_level::forbid_gradient(const Tensor& self, std::span<const Tensor> sources,
                                const std::string& reason) {
  static const Op op = get_op("strata::forbid_gradient");
  (void)op.call({self, std::vector(sources.begin(), sources.end()), reason});
}

}  // namespace strata
