#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#include <functional>
#include <span>
#include <type_traits>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {

/// The functions of `custom_root`, over the tensors of its trees.
struct RootProblem {
  std::function<FlatTrees(std::span<const Tensor>)> f;
  std::function<FlatTrees(std::span<const Tensor>)> solve;
  /// Empty for the default.
  std::function<FlatTrees(const FlatFunction&, std::span<const Tensor>)> tangent_solve;
};

[[nodiscard]] std::vector<Tensor> custom_root_trees(const RootProblem& problem,
                                                    const FlatTrees& guess);

struct DefaultTangentSolve {};

template <class F, class... Args>
concept GivesTensors =
    std::is_invocable_v<F&, Args...> && !std::is_void_v<std::invoke_result_t<F&, Args...>> &&
    !PlainNumber<Plain<std::invoke_result_t<F&, Args...>>>;

template <class F, class X, class Solve, class TangentSolve>
concept RootFunctions = GivesTensors<F, X&> && GivesTensors<Solve, F&, X&> &&
                        (std::is_same_v<TangentSolve, DefaultTangentSolve> ||
                         GivesTensors<TangentSolve, std::function<X(const X&)>&, X&>);

template <class... Functions>
constexpr void refuse_root_functions() {
  static_assert(always_false<Functions...>,
                "custom_root calls f(x), solve(f, x) and tangent_solve(g, y): declare f and g as "
                "`const auto&`, and give x, y and each result the type of `initial_guess`");
}

}  // namespace detail

/// `solve(f, initial_guess)`, which must be an `x` with `f(x) == 0`. Its derivatives with respect
/// to the tensors that `f` captures come from the implicit function theorem, at every order. `x`
/// and `f(x)` are trees of floating tensors, in the shapes of `initial_guess`.
///
///     Tensor root = custom_root([&](const Tensor& x) { return x * x - a; }, ones_like(a),
///                               [](const auto& f, Tensor x) {
///                                 for (int i = 0; i < 20; ++i) x = x - f(x) / (2 * x);
///                                 return x;
///                               });
///
/// `solve` is plain code, which runs once, with grad mode off. `tangent_solve(g, y)` gives the `v`
/// with `g(v) == y`, where `g` is the Jacobian of `f` at the root, or its transpose. The default
/// divides if `f` is pointwise, and otherwise eliminates on the whole Jacobian, in cubic time.
///
/// While grad mode is on, `f` and `tangent_solve` are also captured, so that no function is called
/// after this returns. Throws AutogradError if one of those two reads data on the host, and
/// BodyError if it draws random numbers or if any result is unlike `initial_guess`.
template <class F, class X, class Solve, class TangentSolve = detail::DefaultTangentSolve>
[[nodiscard]] X custom_root(F&& f, const X& initial_guess, Solve&& solve,
                            [[maybe_unused]] TangentSolve&& tangent_solve = {}) {
  if constexpr (!detail::RootFunctions<F, X, Solve, TangentSolve>) {
    detail::refuse_root_functions<F, Solve, TangentSolve>();
    return initial_guess;
  } else {
    detail::refuse_hidden_tensors<detail::hides_tensors<X>()>();
    const auto flat = [](const auto& tree) {
      return detail::FlatTrees{tree_structure(tree), tree_leaves(tree)};
    };
    detail::RootProblem problem;
    problem.f = [&](std::span<const Tensor> leaves) {
      X x = tree_unflatten(initial_guess, leaves);
      return flat(f(x));
    };
    problem.solve = [&](std::span<const Tensor> leaves) {
      X x = tree_unflatten(initial_guess, leaves);
      return flat(solve(f, x));
    };
    if constexpr (!std::is_same_v<TangentSolve, detail::DefaultTangentSolve>) {
      problem.tangent_solve = [&](const detail::FlatFunction& linear,
                                  std::span<const Tensor> leaves) {
        std::function<X(const X&)> g = [&](const X& v) {
          return tree_unflatten(initial_guess, linear(tree_leaves(v)));
        };
        X y = tree_unflatten(initial_guess, leaves);
        return flat(tangent_solve(g, y));
      };
    }
    return tree_unflatten(initial_guess, detail::custom_root_trees(problem, flat(initial_guess)));
  }
}

}  // namespace strata

#pragma GCC visibility pop
