#pragma once

#include <strata/nn/any_module.h>
#include <strata/nn/detail/hooked_call.h>
#include <strata/nn/detail/observer.h>

#include <tuple>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Calling a module's `forward`, with its own C++ types or with trees.
namespace strata::detail {

template <class M, class... Args>
concept Forwards =
    requires(M& module, Args&&... args) { module.forward(std::forward<Args>(args)...); };

/// Whether a call of `forward` with `Args` can go through trees. One that writes to a reference
/// cannot.
template <class M, class... Args>
concept ForwardsTrees =
    (TreeOfValues<Args> && ...) && requires(M& module, const std::decay_t<const Args>&... args) {
      requires std::is_void_v<decltype(module.forward(args...))> ||
                   TreeOfValues<std::remove_cvref_t<decltype(module.forward(args...))>>;
    };

/// Calls `forward` with the items of `arguments`, as `Args`.
template <class... Args, class M>
[[nodiscard]] ValueTree forward_as(M& module, const ValueTree& arguments) {
  const auto args = arguments.as<std::tuple<std::decay_t<const Args>...>>();
  const auto forward = [&](const auto&... each) { return module.forward(each...); };
  if constexpr (std::is_void_v<decltype(std::apply(forward, args))>) {
    std::apply(forward, args);
    return {};
  } else {
    return std::apply(forward, args);
  }
}

/// Stands in for a module, with a `forward` that runs its hooks too.
template <class M>
struct WithHooks {
  template <class... Args>
  auto forward(Args&&... args) const {  // NOLINT(modernize-use-nodiscard): it may be void.
    using Result = std::remove_cvref_t<decltype(module.forward(std::forward<Args>(args)...))>;
    if (has_hooks(module)) [[unlikely]] {
      // A write to a copy of a container would be lost. An assignment to a tensor is passed back.
      return forward_hooked<Result, Args...>(
          module, Hooked<std::remove_reference_t<Args>>(
                      args, ForwardsTrees<M, std::remove_reference_t<Args>...> ||
                                !std::is_same_v<Args, std::remove_cvref_t<Args>&> ||
                                std::is_same_v<Args, Tensor&>)...);
    }
    return static_cast<Result>(module.forward(std::forward<Args>(args)...));
  }

  M& module;
};

template <class M, class... Args>
auto call_forward(M& module, Args&&... args) {
  using Result = std::remove_cvref_t<decltype(module.forward(std::forward<Args>(args)...))>;
  const WithHooks<M> hooked{module};
  if constexpr (ForwardsTrees<M, std::remove_reference_t<Args>...>) {
    if (ModuleObserver* const observer = observer_of_trees(module)) [[unlikely]] {
      const ValueTree result =
          observer->call(module, call_inputs(args...), [&](const ValueTree& inputs) {
            return forward_as<std::remove_reference_t<Args>...>(hooked, inputs[0]);
          });
      if constexpr (std::is_void_v<Result>) {
        return;
      } else {
        return result.as<Result>();
      }
    }
  }
  const EnteredModule entered(module);
  return hooked.forward(std::forward<Args>(args)...);
}

// The types of the parameters of `forward`. One that is overloaded is offered tensors.
template <class Result, class Owner, class... Args>
std::tuple<std::remove_cvref_t<Args>...> parameters_of(Result (Owner::*)(Args...));
template <class Result, class Owner, class... Args>
std::tuple<std::remove_cvref_t<Args>...> parameters_of(Result (Owner::*)(Args...) const);
template <class Result, class... Args>
std::tuple<std::remove_cvref_t<Args>...> parameters_of(Result (*)(Args...));

template <class M>
auto forward_parameters(int) -> decltype(parameters_of(&M::forward))*;
template <class M>
auto forward_parameters(long) -> std::tuple<Tensor, Tensor, Tensor>*;

/// The arguments among `inputs` as one tuple. C++ has no names for them, so keywords come last, in
/// the order given.
[[nodiscard]] ValueTree positional_arguments(const ValueTree& inputs);

[[noreturn]] void throw_cannot_forward(const nn::AnyModule& module, const ValueTree& arguments);

/// Calls `forward` with as many of its parameters as there are `arguments`: the rest may have
/// defaults.
template <class M, class... Given, class... Rest>
[[nodiscard]] ValueTree forward_leading(M& module, const ValueTree& arguments,
                                        const std::tuple<Rest...>* /*types*/) {
  if constexpr (ForwardsTrees<M, Given...>) {
    if (arguments.size() == sizeof...(Given)) {
      return forward_as<Given...>(module, arguments);
    }
  }
  if constexpr (sizeof...(Rest) == 0) {
    throw_cannot_forward(module, arguments);
  } else {
    return [&]<class Next, class... Later>(const std::tuple<Next, Later...>*) {
      return forward_leading<M, Given..., Next>(module, arguments,
                                                static_cast<const std::tuple<Later...>*>(nullptr));
    }(static_cast<const std::tuple<Rest...>*>(nullptr));
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop
