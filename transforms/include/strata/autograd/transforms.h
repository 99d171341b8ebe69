#pragma once

#include <strata/autograd/autograd.h>
#include <strata/dispatch/callable.h>

#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Derivatives of functions over trees. They nest in any order, in each other and in `vmap`, `trace`
// and the tape, need no `requires_grad_`, and work under `NoGradScope`.
//
// The function runs functionalized, so it may write to tensors but reads elements only through
// operators such as `item`. What it computes from a `detach()`, or with grad mode off, is a
// constant. Tensors that are not floating have zeros for derivatives.
namespace strata {

namespace detail {

/// The pullback takes an undefined tensor for a cotangent of zero.
struct FlatVjp {
  std::vector<Tensor> outputs;
  FlatFunction pullback;
};

struct FlatJvp {
  std::vector<Tensor> outputs;
  std::vector<Tensor> tangents;
};

[[nodiscard]] FlatVjp vjp_flat(const FlatFunction& f, std::span<const Tensor> primals);

/// An undefined tangent stands for zero.
[[nodiscard]] FlatJvp jvp_flat(const FlatFunction& f, std::span<const Tensor> primals,
                               std::span<const Tensor> tangents);

/// The gradient of the first output. Throws ShapeError unless that is one floating number.
[[nodiscard]] std::vector<Tensor> gradient_of_first(const FlatVjp& vjp);

/// The arguments at `Positions`, or the first if none is given: itself if it is one, otherwise a
/// tuple.
template <size_t... Positions>
struct Chosen {
  template <class... Args>
  static auto from(const std::tuple<Args...>& args) {
    static_assert(((Positions < sizeof...(Args)) && ...), "the function has no such argument");
    if constexpr (sizeof...(Positions) == 1) {
      return std::get<Positions...>(args);
    } else {
      return std::tuple(std::get<Positions>(args)...);
    }
  }

  /// `f` as a function of the chosen arguments alone.
  template <class F, class... Args>
  static auto bind_others(const F& f, const std::tuple<Args...>& args) {
    return [&f, &args](const decltype(from(args))& chosen) {
      std::tuple<Args...> all = args;
      if constexpr (sizeof...(Positions) == 1) {
        std::get<Positions...>(all) = chosen;
      } else {
        std::tie(std::get<Positions>(all)...) = chosen;
      }
      return std::apply(f, all);
    };
  }
};

template <>
struct Chosen<> : Chosen<0> {};

}  // namespace detail

/// `f(primals...)`, and a function from a cotangent of that result to a tuple with the gradient of
/// each primal. It may be called any number of times.
///
///     auto [y, pullback] = vjp(f, x, w);
///     auto [dx, dw] = pullback(ones_like(y));
template <class F, class... Primals>
[[nodiscard]] auto vjp(const F& f, const Primals&... primals) {
  detail::FlatCallOf<const F, Primals...> call(primals...);
  detail::FlatVjp flat = detail::vjp_flat(call.over_tensors(f).run, call.leaves());
  auto result = tree_unflatten(call.skeleton(), flat.outputs);
  auto pullback = [inputs = call.inputs(), structure = tree_structure(result),
                   flat = std::move(flat.pullback)](const decltype(result)& cotangent) {
    detail::check_same_structure(structure, tree_structure(cotangent));
    return tree_unflatten(inputs, flat(tree_leaves(cotangent)));
  };
  return std::pair(std::move(result), std::move(pullback));
}

/// `f(primal)`, and its derivative in the direction `tangent`. For a function of several arguments,
/// give a tuple of each.
///
///     auto [y, slope] = jvp(f, x, ones_like(x));
template <class F, class Primal>
[[nodiscard]] auto jvp(const F& f, const Primal& primal, const Primal& tangent) {
  const auto of_one = [&f](const Primal& argument) {
    if constexpr (std::is_invocable_v<const F&, const Primal&>) {
      return f(argument);
    } else {
      return std::apply(f, argument);
    }
  };
  detail::check_same_structure(tree_structure(primal), tree_structure(tangent));
  detail::FlatCallOf<decltype(of_one), Primal> call(primal);
  const detail::FlatJvp flat =
      detail::jvp_flat(call.over_tensors(of_one).run, call.leaves(), tree_leaves(tangent));
  return std::pair(tree_unflatten(call.skeleton(), flat.outputs),
                   tree_unflatten(call.skeleton(), flat.tangents));
}

/// A function that gives the result of `f` and its gradient. `f` returns a tensor of one element,
/// or a pair or tuple of that and an auxiliary tree. The gradient is by the first argument, or by
/// those at `Positions`, which for several gives a tuple.
///
///     auto [loss, grads] = value_and_grad(loss_of)(params, batch);
template <size_t... Positions, class F>
[[nodiscard]] auto value_and_grad(F f) {
  return [f = std::move(f)]<class... Args>(const Args&... args) {
    using Chosen = detail::Chosen<Positions...>;
    const std::tuple<Args...> all(args...);
    const auto of_chosen = Chosen::bind_others(f, all);
    const auto chosen = Chosen::from(all);
    detail::FlatCallOf<decltype(of_chosen), decltype(chosen)> call(chosen);
    const detail::FlatVjp flat = detail::vjp_flat(call.over_tensors(of_chosen).run, call.leaves());
    auto gradient = tree_unflatten(chosen, detail::gradient_of_first(flat));
    return std::pair(call.rebuild(flat.outputs), std::move(gradient));
  };
}

/// `value_and_grad` without the value: the gradient, or a pair of it and the auxiliary tree.
///
///     grad(f)(x)    grad<0, 2>(f)(x, y, z)    grad(grad(f))(x)
template <size_t... Positions, class F>
[[nodiscard]] auto grad(F f) {
  return [both = value_and_grad<Positions...>(std::move(f))](const auto&... args) {
    auto [value, gradient] = both(args...);
    if constexpr (std::is_same_v<decltype(value), Tensor>) {
      return gradient;
    } else {
      static_assert(std::tuple_size_v<decltype(value)> == 2,
                    "return the loss, or the loss and one tree");
      return std::pair(std::move(gradient), std::get<1>(std::move(value)));
    }
  };
}

}  // namespace strata

#pragma GCC visibility pop
