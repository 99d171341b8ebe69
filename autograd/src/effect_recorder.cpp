#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/effect_recorder.h>
#include <strata/dispatch/detail/capture_watch.h>

#include <atomic>

#include "history.h"

namespace strata::detail {
namespace {

thread_local EffectRecorder* innermost_recorder = nullptr;
std::atomic<uint64_t> recorders_made{0};

}  // namespace

EffectRecorder::EffectRecorder(const Mode& tracer)
    : tracer_(tracer), serial_(++recorders_made), outer_(std::exchange(innermost_recorder, this)) {}

EffectRecorder::~EffectRecorder() { innermost_recorder = outer_; }

EffectRecorder* EffectRecorder::current() {
  EffectRecorder* const recorder = innermost_recorder;
  return recorder != nullptr && current_mode(Key::proxy) == &recorder->tracer_ ? recorder : nullptr;
}

EffectRecorder* EffectRecorder::for_effect(std::string_view what) {
  EffectRecorder* const recorder = current();
  if (recorder == nullptr) {
    refuse(what, "do that outside the body");
  }
  return recorder;
}

EffectRecorder::Place EffectRecorder::place() {
  const Mode* const tracer = current_mode(Key::proxy);
  return {tracer,
          tracer != nullptr && innermost_recorder != nullptr ? innermost_recorder->serial_ : 0};
}

void EffectRecorder::refuse(std::string_view what, std::string_view way_out) {
  if (current_mode(Key::proxy) == nullptr) {
    return;
  }
  if (current() == nullptr) {
    note_effect(what);
  }
  const std::string message =
      fmt::format("the function {}, which its graph could not repeat; {}", what, way_out);
  if (innermost_recorder != nullptr) {
    innermost_recorder->throw_refusal(message);
  }
  throw AutogradError("{}", message);
}

HistoryKeeper::~HistoryKeeper() {
  for (auto& [address, kept] : kept_) {
    auto& [tensor, edge] = kept;
    // Setting a base's edge also has each of its views work out its own again.
    if (const autograd::History* const now = autograd::find_history(tensor);
        now != nullptr && (now->edge.node != edge.node || now->edge.output != edge.output)) {
      if (!edge && autograd::is_leaf_requiring_grad(tensor)) {
        autograd::freeze_leaf(tensor);
        continue;
      }
      autograd::set_edge(tensor, std::move(edge));
      if (autograd::is_leaf_requiring_grad(tensor)) {
        autograd::keep_gradient(tensor);  // It may have been frozen.
      }
    }
  }
}

void HistoryKeeper::add(const Tensor& tensor) {
  for (const Tensor& each : {tensor, autograd::base_of(tensor)}) {
    if (each.defined()) {
      const autograd::Edge* const edge = autograd::find_edge(each);
      kept_.try_emplace(each.impl_or_null(), each, edge != nullptr ? *edge : autograd::Edge());
    }
  }
}

}  // namespace strata::detail
