#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/call_checks.h>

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

template <class Test, class Carried>
concept LoopTest = can_call_or_apply<Test, Carried>() &&
                   std::is_convertible_v<AppliedResult<Test, Carried>, Value>;

template <class Body, class Carried>
concept LoopBody =
    can_call_or_apply<Body, Carried>() && !std::is_void_v<AppliedResult<Body, Carried>> &&
    has_value_leaves<AppliedResult<Body, Carried>>();

template <class Test, class Carried>
constexpr void refuse_loop_test() {
  static_assert(always_false<Test, Carried>,
                "the test of while_loop takes what is carried, whole or element by element, and "
                "returns a bool or a bool Tensor");
}

template <class Body, class Carried>
constexpr void refuse_loop_body() {
  static_assert(always_false<Body, Carried>,
                "the body of while_loop takes what is carried, whole or element by element, and "
                "returns its next value, of the same type");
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
  if constexpr (!detail::has_value_leaves<Carried>()) {
    detail::refuse_leaf<Carried>();
    return carried;
  } else if constexpr (!detail::LoopTest<Test, Carried>) {
    detail::refuse_loop_test<Test, Carried>();
    return carried;
  } else if constexpr (!detail::LoopBody<Body, Carried>) {
    detail::refuse_loop_body<Body, Carried>();
    return carried;
  } else {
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
}

}  // namespace strata

#pragma GCC visibility pop
