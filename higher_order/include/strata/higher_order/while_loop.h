#pragma once

#include <strata/dispatch/callable.h>

#include <functional>
#include <tuple>
#include <type_traits>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {

/// A tree with every leaf, numbers too.
struct FlatValues {
  template <class Tree>
  [[nodiscard]] static FlatValues of(const Tree& tree) {
    return {tree_structure(tree), flatten_values(tree)};
  }

  TreeStructure structure;
  Values leaves;
};

[[nodiscard]] Values loop_trees(const std::function<Value(Arguments)>& test,
                                const std::function<FlatValues(Arguments)>& body,
                                const FlatValues& carried);

/// `f(tree)`, or for a function that takes no such tuple, `f(its elements...)`.
template <class F, class Tree>
decltype(auto) call_or_apply(F& f, Tree&& tree) {
  if constexpr (std::is_invocable_v<F&, Tree&>) {
    return f(tree);
  } else {
    return std::apply(f, tree);
  }
}

}  // namespace detail

/// `while (test(carried)) carried = body(carried);` in a form that a trace keeps and `vmap` can
/// batch. `carried` is a tree of tensors and numbers; if it is a tuple, the functions may take its
/// elements one by one. `test` returns a bool, a symbolic one, or a bool tensor of rank 0.
///
///     auto [steps, y] = while_loop(
///         [](const Tensor&, const Tensor& v) { return v < 10; },
///         [](const Tensor& i, const Tensor& v) { return std::tuple(i + 1, v * 2); },
///         std::tuple(tensor(0), x));
///
/// The functions are captured as that of `map` is, for which a carried number must be a `SymInt`
/// or a `Scalar`. Throws BodyError if `body` changes the structure of the carry, or a shape, dtype
/// or device in it. Backward runs the loop again.
template <class Test, class Body, class Carried>
[[nodiscard]] Carried while_loop(Test&& test, Body&& body, const Carried& carried) {
  const auto flat_test = [&](Arguments leaves) -> Value {
    return detail::call_or_apply(test, detail::unflatten_values(carried, leaves));
  };
  const auto flat_body = [&](Arguments leaves) {
    return detail::FlatValues::of(
        detail::call_or_apply(body, detail::unflatten_values(carried, leaves)));
  };
  return detail::unflatten_values(
      carried, detail::loop_trees(flat_test, flat_body, detail::FlatValues::of(carried)));
}

}  // namespace strata

#pragma GCC visibility pop
