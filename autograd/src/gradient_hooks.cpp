#include <strata/autograd/detail/hooks.h>
#include <strata/dispatch/detail/assumptions.h>

#include "history.h"

namespace strata::autograd {

HookHandle add_hook(const Edge& edge, std::function<Tensor(const Tensor&)> hook) {
  const auto function = std::make_shared<const decltype(hook)>(std::move(hook));
  const auto lock = lock_gradients();
  auto& hooks = edge.node->observe().hooks;
  if (!hooks) {
    hooks = std::make_shared<std::vector<Observers::Hook>>();
  }
  hooks->push_back({edge.output, function});
  return HookHandle([list = std::weak_ptr(hooks), added = std::weak_ptr(function)] {
    if (const auto alive = list.lock()) {
      const auto held = lock_gradients();
      std::erase_if(*alive, [&](const auto& each) { return each.function == added.lock(); });
    }
  });
}

void check_replacement(const Tensor& grad, const Tensor& replacement) {
  if (replacement.dtype() != grad.dtype() ||
      !expect_equal(replacement.sym_sizes(), grad.sym_sizes())) {
    throw AutogradError("a hook was given a {}{} gradient, but returned a {}{} one", grad.dtype(),
                        grad.sym_sizes(), replacement.dtype(), replacement.sym_sizes());
  }
}

void run_hooks(const Observers& observers, std::span<Tensor> grads) {
  // A copy, since a hook or another thread may add or remove hooks.
  const std::vector hooks = [&] {
    const auto lock = lock_gradients();
    return observers.hooks ? *observers.hooks : std::vector<Observers::Hook>();
  }();
  for (const auto& [output, hook] : hooks) {
    detail::Assumptions::refuse("runs a gradient hook");
    Tensor& grad = grads[output];
    if (Tensor replacement = grad.defined() ? (*hook)(grad) : Tensor(); replacement.defined()) {
      check_replacement(grad, replacement);
      grad = std::move(replacement);
    }
  }
}

}  // namespace strata::autograd
