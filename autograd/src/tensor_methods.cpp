#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/detail/hooks.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/detail/capture_watch.h>

#include "history.h"
#include "kept_gradients.h"

// The methods that core's `Tensor` declares and cannot define.
namespace strata {

using autograd::find_edge;
using autograd::find_history;

namespace {

detail::TransformWrapper* wrapper_of(const Tensor& tensor) {
  return (tensor.keys() & transform_keys).empty()
             ? nullptr
             : static_cast<detail::TransformWrapper*>(tensor.impl().wrapper.get());
}

Tensor on_tape(const Tensor& tensor) {
  Tensor known = autograd::unwrap(tensor, autograd::Purpose::gathering);
  if (wrapper_of(known) != nullptr) {
    throw AutogradError(
        "the tape cannot see a tensor of vmap, grad or jvp; use grad() or vjp() inside them");
  }
  return known;
}

void check_requires_grad(const Tensor& tensor, std::string_view method) {
  if (!detail::tracks_grad(tensor)) {
    throw AutogradError("{}: the tensor does not require grad", method);
  }
}

}  // namespace

bool Tensor::requires_grad() const {
  if (detail::TransformWrapper* const wrapper = wrapper_of(*this)) {
    return wrapper->requires_grad(*this);
  }
  const bool answer = find_edge(*this) != nullptr;
  if (detail::CaptureWatch* const watch = detail::CaptureWatch::current();
      watch != nullptr && !has_data()) [[unlikely]] {
    watch->hear_question(*this, answer);
  }
  return answer;
}

bool detail::tracks_grad(const Tensor& tensor) {
  const CaptureWatch::Pause unheard;
  return tensor.requires_grad();
}

bool Tensor::is_leaf() const {
  const detail::TransformWrapper* const wrapper = wrapper_of(*this);
  const detail::CaptureWatch::Pause unheard;
  return !requires_grad() ||
         (wrapper != nullptr ? wrapper->is_leaf() : autograd::is_leaf_requiring_grad(*this));
}

Tensor Tensor::requires_grad_(bool requires_grad) const {
  if (detail::EffectRecorder* const recorder = detail::EffectRecorder::current()) {
    if (const Tensor known = autograd::unwrap(*this, autograd::Purpose::gathering);
        wrapper_of(known) == nullptr) {
      recorder->note_requires_grad(known, requires_grad);
    }
  }
  if (requires_grad == detail::tracks_grad(*this)) {
    return *this;
  }
  if (has_data()) {
    detail::note_effect("changes whether an outside tensor requires grad");
    detail::Assumptions::refuse("changes whether an outside tensor requires grad");
  }
  detail::Assumptions::refuse_for_argument(*this, "changes whether an argument requires grad");
  if (!is_leaf()) {
    throw AutogradError("requires_grad_: only a leaf can stop requiring grad; use detach()");
  }
  if (!autograd::has_gradient_dtype(dtype())) {
    throw TypeError(
        "requires_grad_: the tensor is {}, but only floats and complex numbers have gradients",
        dtype());
  }
  if (requires_grad) {
    autograd::make_leaf(on_tape(*this));
  } else {
    autograd::freeze_leaf(on_tape(*this));
  }
  return *this;
}

Tensor Tensor::grad() const {
  detail::note_effect("reads a grad()");
  const Tensor known = on_tape(*this);
  detail::Assumptions::refuse_for_argument(known, "reads the grad() of an argument");
  const autograd::History* const history = find_history(known);
  if (history == nullptr || !history->grad) {
    return {};
  }
  return autograd::read_gradient(history->grad);
}

void Tensor::set_grad(Tensor grad) const {
  detail::note_effect("sets a grad()");
  const Tensor known = on_tape(*this);
  detail::Assumptions::refuse_for_argument(known, "sets the grad() of an argument");
  const autograd::History* const history = find_history(known);
  if (history == nullptr || !history->grad) {
    if (grad.defined()) {
      throw AutogradError(
          "set_grad: the tensor keeps no gradient; call requires_grad_() or retain_grad()");
    }
    return;
  }
  if (grad.defined() && (grad.dtype() != dtype() || grad.device() != device() ||
                         !expect_equal(grad.sym_sizes(), sym_sizes()))) {
    throw AutogradError("set_grad: the gradient is {}{} on {}, but the tensor is {}{} on {}",
                        grad.dtype(), grad.sym_sizes(), grad.device(), dtype(), sym_sizes(),
                        device());
  }
  grad = autograd::unwrap(std::move(grad), autograd::Purpose::differentiating);
  autograd::store_gradient(history->grad, std::move(grad));
}

void Tensor::retain_grad() const {
  detail::note_effect("retains a gradient");
  detail::Assumptions::refuse("retains a gradient");
  check_requires_grad(*this, "retain_grad");
  autograd::keep_gradient(on_tape(*this));
}

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  detail::note_effect("registers a gradient hook");
  detail::Assumptions::refuse("registers a gradient hook");
  check_requires_grad(*this, "register_hook");
  if (!hook) {
    throw ValueError("register_hook: argument 'hook' is empty");
  }
  if (detail::TransformWrapper* const wrapper = wrapper_of(*this)) {
    return wrapper->add_hook(*this, std::move(hook));
  }
  if (detail::CaptureWatch* const watch = detail::CaptureWatch::current()) {
    return HookHandle(watch->add_hook(*this, std::move(hook)));
  }
  return autograd::add_hook(*find_edge(*this), std::move(hook));
}

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  strata::backward({this, 1}, {&gradient, 1}, options);
}

}  // namespace strata
