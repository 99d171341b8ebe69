#pragma once

#include <strata/autograd/autograd.h>
#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/call_checks.h>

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
  static constexpr bool are_among = ((Positions < sizeof...(Args)) && ...);

  template <class... Args>
  static auto from(const std::tuple<Args...>& args) {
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

template <class Chosen, class... Args>
using ChosenOf = decltype(Chosen::from(std::declval<std::tuple<Args...>>()));

/// Whether `F` can be called with `Args`, and has a derivative by the `Chosen` of them.
template <class Chosen, class F, class... Args>
concept DifferentiableBy =
    CallableWith<F, Args...> && Chosen::template are_among<Args...> &&
    !PlainNumber<ResultOf<F, Args...>> && !PlainNumber<ChosenOf<Chosen, Args...>>;

template <class Chosen, class... Args>
constexpr void refuse_chosen() {
  constexpr bool are_given = Chosen::template are_among<Args...>;
  static_assert(are_given, "the function has no such argument: positions count from 0");
  static_assert(!are_given,
                "a derivative is by a tensor, not a C++ number: pass tensor(2.0), or choose "
                "another argument, as in grad<1>(f)");
}

/// Says why `DifferentiableBy` does not hold, and stands for the derivative.
template <class Chosen, class F, class... Args>
auto refuse_derivative() {
  if constexpr (!CallableWith<F, Args...>) {
    refuse_arguments<F, Args...>();
  } else if constexpr (PlainNumber<ResultOf<F, Args...>>) {
    refuse_number_result<ResultOf<F, Args...>>();
  } else {
    refuse_chosen<Chosen, Args...>();
  }
  if constexpr (Chosen::template are_among<Args...>) {
    return refused_result<ChosenOf<Chosen, Args...>>();
  } else {
    return refused_result<Tensor>();
  }
}

/// Whether the first leaf of a `Result` may be a tensor, which is then the loss.
template <class Result>
consteval bool starts_with_tensor() {
  if constexpr (!TupleLike<Result>) {
    return tree_kind<Result>() != TreeStructure::Kind::constant || DynamicTree<Result> ||
           is_instance<Result, std::optional>;
  } else if constexpr (std::tuple_size_v<Result> > 0) {
    return starts_with_tensor<Plain<std::tuple_element_t<0, Result>>>();
  } else {
    return false;
  }
}

template <class Result, class... Primals>
using RefusedVjp = std::pair<Result, RefusedFunction<std::tuple<Primals...>>>;

template <class... Args>
constexpr void refuse_jvp_arguments() {
  static_assert(always_false<Args...>,
                "jvp takes one primal and one tangent of the same type: for several arguments, "
                "write jvp(f, std::tuple(x, y), std::tuple(x_tangent, y_tangent))");
}

template <class Result>
constexpr void refuse_loss() {
  static_assert(always_false<Result>,
                "the function must return its loss as a Tensor, or std::pair(loss, auxiliary) with "
                "all else in one tree");
}

}  // namespace detail

/// `f(primals...)`, and a function from a cotangent of that result to a tuple with the gradient of
/// each primal. It may be called any number of times.
///
///     auto [y, pullback] = vjp(f, x, w);
///     auto [dx, dw] = pullback(ones_like(y));
template <class F = detail::WrapOverloadedFunctionInALambda, class... Primals>
[[nodiscard]] auto vjp(const F& f, const Primals&... primals) {
  if constexpr (!detail::CallableWith<const F, Primals...>) {
    detail::refuse_arguments<const F, Primals...>();
    return detail::refused_result<detail::RefusedVjp<detail::LikelyResult<F>, Primals...>>();
  } else if constexpr (detail::PlainNumber<detail::ResultOf<const F, Primals...>>) {
    detail::refuse_number_result<detail::ResultOf<const F, Primals...>>();
    return detail::refused_result<
        detail::RefusedVjp<detail::ResultOf<const F, Primals...>, Primals...>>();
  } else {
    detail::refuse_hidden_tensors<
        detail::hides_tensors<std::tuple<std::decay_t<const Primals>...>>()>();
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
}

/// `f(primal)`, and its derivative in the direction `tangent`. For a function of several arguments,
/// give a tuple of each.
///
///     auto [y, slope] = jvp(f, x, ones_like(x));
template <class F = detail::WrapOverloadedFunctionInALambda, class Primal>
[[nodiscard]] auto jvp(const F& f, const Primal& primal, const Primal& tangent) {
  if constexpr (!detail::can_call_or_apply<const F, const Primal>()) {
    detail::refuse_arguments<const F, Primal>();
    return detail::refused_result<std::pair<detail::LikelyResult<F>, detail::LikelyResult<F>>>();
  } else if constexpr (detail::PlainNumber<detail::AppliedResult<const F, const Primal>>) {
    detail::refuse_number_result<detail::AppliedResult<const F, const Primal>>();
    return detail::refused_result<std::pair<detail::AppliedResult<const F, const Primal>,
                                            detail::AppliedResult<const F, const Primal>>>();
  } else {
    detail::refuse_hidden_tensors<detail::hides_tensors<Primal>()>();
    const auto of_one = [&f](const Primal& argument) { return detail::call_or_apply(f, argument); };
    detail::check_same_structure(tree_structure(primal), tree_structure(tangent));
    detail::FlatCallOf<decltype(of_one), Primal> call(primal);
    const detail::FlatJvp flat =
        detail::jvp_flat(call.over_tensors(of_one).run, call.leaves(), tree_leaves(tangent));
    return std::pair(tree_unflatten(call.skeleton(), flat.outputs),
                     tree_unflatten(call.skeleton(), flat.tangents));
  }
}

/// Only says what is wrong with the arguments.
template <class F, class... Args>
auto jvp(const F& /*f*/, const Args&... /*args*/) {
  detail::refuse_jvp_arguments<Args...>();
  return detail::refused_result<std::pair<detail::LikelyResult<F>, detail::LikelyResult<F>>>();
}

/// A function that gives the result of `f` and its gradient. `f` returns a tensor of one element,
/// or a pair or tuple of that and an auxiliary tree. The gradient is by the first argument, or by
/// those at `Positions`, which for several gives a tuple.
///
///     auto [loss, grads] = value_and_grad(loss_of)(params, batch);
template <size_t... Positions, class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto value_and_grad(F f) {
  return [f = std::move(f)]<class... Args>(const Args&... args) {
    using Chosen = detail::Chosen<Positions...>;
    if constexpr (!detail::DifferentiableBy<Chosen, const F, Args...>) {
      return std::pair(detail::refused_result<detail::LikelyResult<F>>(),
                       detail::refuse_derivative<Chosen, const F, Args...>());
    } else if constexpr (!detail::starts_with_tensor<detail::ResultOf<const F, Args...>>()) {
      detail::refuse_loss<detail::ResultOf<const F, Args...>>();
      return detail::refused_result<
          std::pair<detail::LikelyResult<F>, detail::ChosenOf<Chosen, Args...>>>();
    } else {
      detail::refuse_hidden_tensors<detail::hides_tensors<detail::ChosenOf<Chosen, Args...>>()>();
      const std::tuple<Args...> all(args...);
      const auto of_chosen = Chosen::bind_others(f, all);
      const auto chosen = Chosen::from(all);
      detail::FlatCallOf<decltype(of_chosen), decltype(chosen)> call(chosen);
      const detail::FlatVjp flat =
          detail::vjp_flat(call.over_tensors(of_chosen).run, call.leaves());
      auto gradient = tree_unflatten(chosen, detail::gradient_of_first(flat));
      return std::pair(call.rebuild(flat.outputs), std::move(gradient));
    }
  };
}

/// `value_and_grad` without the value: the gradient, or a pair of it and the auxiliary tree.
///
///     grad(f)(x)    grad<0, 2>(f)(x, y, z)    grad(grad(f))(x)
template <size_t... Positions, class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto grad(F f) {
  return [both = value_and_grad<Positions...>(std::move(f))](const auto&... args) {
    auto [value, gradient] = both(args...);
    using Output = decltype(value);
    if constexpr (detail::PairLike<Output>) {
      return std::pair(std::move(gradient), std::get<1>(std::move(value)));
    } else if constexpr (std::is_same_v<Output, Tensor> || !detail::starts_with_tensor<Output>()) {
      return gradient;  // If there is no tensor, `both` has said so.
    } else {
      detail::refuse_loss<Output>();
      return detail::refused_result<
          std::conditional_t<detail::TupleLike<Output>, Output, decltype(gradient)>>();
    }
  };
}

}  // namespace strata

#pragma GCC visibility pop
