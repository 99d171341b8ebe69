#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/stand_in.h>

#include "history.h"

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

Tensor requiring_grad(const Tensor& tensor, std::string_view method) {
  if (!tensor.requires_grad()) {
    throw AutogradError("{}: the tensor does not require grad", method);
  }
  return on_tape(tensor);
}

}  // namespace

bool Tensor::requires_grad() const {
  detail::TransformWrapper* const wrapper = wrapper_of(*this);
  return wrapper != nullptr ? wrapper->requires_grad(*this) : find_edge(*this) != nullptr;
}

bool Tensor::is_leaf() const {
  const detail::TransformWrapper* const wrapper = wrapper_of(*this);
  return !requires_grad() ||
         (wrapper != nullptr ? wrapper->is_leaf() : autograd::is_leaf_requiring_grad(*this));
}

Tensor Tensor::requires_grad_(bool requires_grad) const {
  if (requires_grad == this->requires_grad()) {
    return *this;
  }
  if (!is_leaf()) {
    throw AutogradError("requires_grad_: only a leaf can stop requiring grad; use detach()");
  }
  if (!is_floating(dtype())) {
    throw TypeError("requires_grad_: the tensor is {}, but only floats have gradients", dtype());
  }
  if (requires_grad) {
    autograd::make_leaf(on_tape(*this));
  } else {
    autograd::set_edge(on_tape(*this), {});
  }
  return *this;
}

Tensor Tensor::grad() const {
  const Tensor known = on_tape(*this);
  const autograd::History* const history = find_history(known);
  if (history == nullptr || !history->grad) {
    return {};
  }
  const auto lock = autograd::lock_gradients();
  return history->grad->read();
}

void Tensor::set_grad(Tensor grad) const {
  const Tensor known = on_tape(*this);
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
  const auto lock = autograd::lock_gradients();
  history->grad->swap(grad);
}

void Tensor::retain_grad() const { autograd::keep_gradient(requiring_grad(*this, "retain_grad")); }

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  const autograd::Edge edge = *find_edge(requiring_grad(*this, "register_hook"));
  if (!hook) {
    throw ValueError("register_hook: argument 'hook' is empty");
  }
  const auto function = std::make_shared<const decltype(hook)>(std::move(hook));
  const auto lock = autograd::lock_gradients();
  edge.node->observe().hooks.push_back({edge.output, function});
  return HookHandle([observers = std::weak_ptr(edge.node->observers),
                     added = std::weak_ptr(function)] {
    if (const auto alive = observers.lock()) {
      const auto held = autograd::lock_gradients();
      std::erase_if(alive->hooks, [&](const auto& each) { return each.function == added.lock(); });
    }
  });
}

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  strata::backward({this, 1}, {&gradient, 1}, options);
}

}  // namespace strata
