#pragma once

#include <strata/autograd/transforms.h>
#include <strata/modes/vmap.h>

#include <vector>

#pragma GCC visibility push(default)

// The Jacobian of a result of shape R by an argument of shape A has the shape R followed by A. It
// is by the first argument, or by those at `Positions`, as for `grad`. What it comes in depends on
// the two:
//
//     a tensor by a tree    that tree        a tree by a tensor    the result's tree
//     a tree by a tree      a std::vector with the argument's tree for each tensor of the result
namespace strata {

namespace detail {

/// `[result][argument]`
using FlatJacobian = std::vector<std::vector<Tensor>>;
using JacobianMethod = FlatJacobian (*)(const FlatFunction&, std::span<const Tensor>);

[[nodiscard]] FlatJacobian jacobian_by_rows(const FlatFunction& f, std::span<const Tensor> inputs);
[[nodiscard]] FlatJacobian jacobian_by_columns(const FlatFunction& f,
                                               std::span<const Tensor> inputs);

template <class Chosen, class F>
auto jacobian(F f, JacobianMethod method) {
  return [f = std::move(f), method]<class... Args>(const Args&... args) {
    if constexpr (!DifferentiableBy<Chosen, const F, Args...>) {
      return refuse_derivative<Chosen, const F, Args...>();
    } else {
      refuse_hidden_tensors<hides_tensors<ChosenOf<Chosen, Args...>>()>();
      const std::tuple<Args...> all(args...);
      const auto of_chosen = Chosen::bind_others(f, all);
      using Input = decltype(Chosen::from(all));
      const Input input = Chosen::from(all);
      FlatCallOf<decltype(of_chosen), Input> call(input);
      using Output = typename decltype(call)::Result;
      std::vector<Input> rows;
      for (const std::vector<Tensor>& row :
           method(call.over_tensors(of_chosen).run, call.leaves())) {
        rows.push_back(tree_unflatten(input, row));
      }
      if constexpr (std::is_same_v<Output, Tensor>) {
        return rows.at(0);
      } else if constexpr (std::is_same_v<Input, Tensor>) {
        return call.rebuild(rows);
      } else {
        return rows;
      }
    }
  };
}

}  // namespace detail

/// In reverse mode, with one batched pass for each result: the cheaper one where the results are
/// smaller.
template <size_t... Positions, class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto jacrev(F f) {
  return detail::jacobian<detail::Chosen<Positions...>>(std::move(f), detail::jacobian_by_rows);
}

/// In forward mode, with one batched pass for each argument: the cheaper one where those are
/// smaller.
template <size_t... Positions, class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto jacfwd(F f) {
  return detail::jacobian<detail::Chosen<Positions...>>(std::move(f), detail::jacobian_by_columns);
}

template <size_t... Positions, class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto hessian(F f) {
  return jacfwd<Positions...>(jacrev<Positions...>(std::move(f)));
}

}  // namespace strata

#pragma GCC visibility pop
