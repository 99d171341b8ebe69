#pragma once

#include <strata/core/detail/thread_state.h>
#include <strata/nn/any_module.h>
#include <strata/nn/detail/forward.h>

#include <memory>
#include <utility>

#pragma GCC visibility push(default)

namespace strata::nn {

/// The base of a module `Self`, which has a public `forward` with any arguments and result.
///
///     struct Classifier : nn::Module<Classifier> {
///       nn::Linear& hidden = add_module("hidden", nn::Linear(784, 256));
///       nn::Linear& output = add_module("output", nn::Linear(256, 10));
///       Tensor& scale = add_parameter("scale", ones({1}));
///
///       Tensor forward(const Tensor& x) { return output(relu(hidden(x))) * scale; }
///     };
///
/// Call the module itself rather than its `forward`, so that its hooks run and export sees the
/// call.
template <class Self>
class Module : public AnyModule {
 public:
  // NOLINTBEGIN(bugprone-crtp-constructor-accessibility): `Self{}` needs them public.
  Module() = default;
  // NOLINTEND(bugprone-crtp-constructor-accessibility)

  template <class... Args>
    requires detail::Forwards<Self, Args...>
  auto operator()(Args&&... args) {
    return detail::call_forward(static_cast<Self&>(*this), std::forward<Args>(args)...);
  }
  template <class... Args>
    requires detail::Forwards<const Self, Args...>
  auto operator()(Args&&... args) const {
    return detail::call_forward(static_cast<const Self&>(*this), std::forward<Args>(args)...);
  }

 protected:
  ValueTree forward_trees(const ValueTree& inputs) override {
    return detail::forward_leading<Self>(static_cast<Self&>(*this),
                                         detail::positional_arguments(inputs),
                                         decltype(detail::forward_parameters<Self>(0)){});
  }
};

/// Has this thread see other tensors in a module while it lives. Other threads, those that
/// `forward` starts among them, still see the module's own. A tied tensor is replaced under all of
/// its paths. Throws ModuleError for a path that the module lacks, and for two tensors in the place
/// of one.
class [[nodiscard]] StateScope {
 public:
  StateScope(AnyModule& module, const TensorMap& state);
  StateScope(const StateScope&) = delete;
  StateScope& operator=(const StateScope&) = delete;
  ~StateScope();

 private:
  std::unique_ptr<strata::detail::Substitutes> substitutes_;
};

/// Calls `module` with `state` in the place of those of its parameters and buffers, which makes it
/// a function that transforms can take. Other threads may use the module meanwhile.
///
///     auto loss = [&](const TensorMap& p) { return sum(functional_call(model, p, x)); };
///     TensorMap gradients = grad(loss)(model.named_parameters());
template <std::derived_from<AnyModule> M, class... Args>
auto functional_call(M& module, const TensorMap& state, Args&&... args) {
  const StateScope scope(module, state);
  return module(std::forward<Args>(args)...);
}

}  // namespace strata::nn

#pragma GCC visibility pop
