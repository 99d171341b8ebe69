#include "kept_gradients.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/backward_walk.h>
#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/core/detail/has_strides.h>
#include <strata/dispatch/detail/capture_watch.h>

#include "history.h"

namespace strata::autograd {
namespace {

using detail::EffectRecorder;

Tensor held_gradient(const GradSlot& slot) {
  const auto lock = lock_gradients();
  return slot.read();
}

std::string slot_name(const GradSlot& slot) {
  return fmt::format("the grad() of a {}{} tensor", slot.layout.dtype, slot.layout.shape);
}

/// The function has not changed the slot yet, so a run finds it as it was when that run began.
Tensor guard_gradient(EffectRecorder& recorder, const SharedSlot& slot) {
  const Tensor held = held_gradient(*slot);
  const std::optional<Shape> strides =
      held.defined() ? std::optional(held.sym_strides()) : std::nullopt;
  recorder.record_guard(
      fmt::format("{} was {}, and the function reads it before it sets it", slot_name(*slot),
                  strides ? fmt::format("defined with strides {}", *strides) : "undefined"),
      [slot, strides] {
        const Tensor now = read_gradient(slot);
        return now.defined() ? strides && detail::has_strides(now.spec(), *strides) : !strides;
      });
  return held;
}

Tensor record_gradient_read(EffectRecorder& recorder, const SharedSlot& slot) {
  const auto known = recorder.gradients.find(slot.get());
  if (known != recorder.gradients.end() && known->second) {
    return *known->second;
  }
  TensorSpec spec = slot->layout;
  if (known == recorder.gradients.end()) {
    const Tensor held = guard_gradient(recorder, slot);
    if (!held.defined()) {
      return recorder.gradients[slot.get()].emplace();
    }
    spec = held.spec();
  }
  return recorder.gradients[slot.get()].emplace(recorder.record_read(
      "read grad()", spec, slot->device, [slot] { return read_gradient(slot); }));
}

}  // namespace

bool is_recorded(const GradSlot& slot) {
  return slot.is_real && EffectRecorder::current() != nullptr;
}

Tensor read_gradient(const SharedSlot& slot) {
  if (is_recorded(*slot)) {
    return record_gradient_read(*EffectRecorder::current(), slot);
  }
  if (slot->is_real && current_mode(Key::proxy) != nullptr) {
    detail::note_effect("reads the grad() of a tensor that it captures");
  }
  return held_gradient(*slot);
}

void store_gradient(const SharedSlot& slot, Tensor grad) {
  EffectRecorder* const recorder =
      slot->is_real ? EffectRecorder::for_effect("sets the grad() of a tensor that it captures")
                    : nullptr;
  if (recorder == nullptr) {
    const auto lock = lock_gradients();
    slot->swap(grad);
    return;
  }
  recorder->record_effect(
      grad.defined() ? "set grad()" : "clear grad()", {&grad, grad.defined() ? 1U : 0U}, false,
      [slot](std::span<const Tensor> given) {
        const Tensor value = given.empty() ? Tensor() : unwrap(given[0], Purpose::differentiating);
        if (value.defined()) {
          check_arrival(*slot, value);
        }
        store_gradient(slot, value);
      });
  recorder->gradients[slot.get()].emplace(std::move(grad));
}

void check_arrival(const GradSlot& slot, const Tensor& grad) {
  if (!(grad.keys() & transform_keys).empty()) {
    throw AutogradError(
        "backward: a gradient that belongs to a transform cannot be kept in grad(); use "
        "gradients()");
  }
  if (slot.is_real && !grad.has_data() && !is_recorded(slot)) {
    throw AutogradError(
        "backward: a fake gradient reached the real leaf {}{}; pass that leaf to trace(), "
        "convert it with FakeMode::from_real(), or use gradients()",
        slot.layout.dtype, slot.layout.shape);
  }
}

void add_gradient(const SharedSlot& slot, Tensor grad) {
  if (is_recorded(*slot)) {
    EffectRecorder& recorder = *EffectRecorder::current();
    const auto known = recorder.gradients.find(slot.get());
    // One graph then serves whether or not there is a gradient yet. A sum that is to be
    // differentiated must be on the trace's tape.
    if ((known == recorder.gradients.end() || !known->second) && !detail::tracks_grad(grad)) {
      recorder.record_effect(
          "add to grad()", {&grad, 1}, false, [slot](std::span<const Tensor> given) {
            Tensor term = unwrap(given[0], Purpose::differentiating);
            check_arrival(*slot, term);
            const ExcludeKeys as_in_backward({Key::autocast, Key::functionalize});
            add_gradient(slot, std::move(term));
          });
      recorder.gradients[slot.get()].reset();
      return;
    }
  }
  const auto lock = lock_gradients();
  const Tensor earlier = read_gradient(slot);
  store_gradient(slot, earlier.defined() ? accumulate(grad, earlier) : std::move(grad));
}

}  // namespace strata::autograd
