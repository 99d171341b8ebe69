#pragma once

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/node.h>

#include <span>

// What the tape and `grad` share in dealing with a user's hooks.
namespace strata::autograd {

/// Has `hook` called with the gradient that arrives at `edge`.
[[nodiscard]] HookHandle add_hook(const Edge& edge, std::function<Tensor(const Tensor&)> hook);

/// Throws AutogradError unless a hook that is given `grad` may return `replacement`.
void check_replacement(const Tensor& grad, const Tensor& replacement);

/// Shows the hooks the gradients of a node's outputs, which they may replace.
void run_hooks(const Observers& observers, std::span<Tensor> grads);

/// `tensor` with its history on the tape, saved through this thread's saved-tensor hooks. Null if
/// none takes it.
[[nodiscard]] detail::Ref<detail::SavedTensor> save_packed(const Tensor& tensor);

}  // namespace strata::autograd
