#pragma once

#include <strata/dispatch/detail/flat_call.h>
#include <strata/dispatch/detail/mistakes.h>

#include <tuple>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

// Mistakes in a function over trees. A transform tests for them with `if constexpr` before it does
// anything else, and answers with a `refuse_...` function and a `refused_result`. The assertion has
// a function of its own since Clang would discard the transform, whose callers would then fail too.
// In a generic lambda, name the lambda's own types in that call, or Clang makes it in any case.
namespace strata::detail {

template <class F, class... Args>
concept CallableWith = std::is_invocable_v<F&, std::decay_t<const Args>&...>;

template <class F, class... Args>
using ResultOf = Plain<std::invoke_result_t<F&, std::decay_t<const Args>&...>>;

template <class F, class... Args>
constexpr void refuse_arguments() {
  constexpr bool is_mutable = CallableWith<std::remove_const_t<F>, Args...>;
  static_assert(!is_mutable,
                "this function is called as const: remove `mutable`, and capture by reference what "
                "it changes");
  static_assert(is_mutable,
                "the function cannot be called with these arguments: pass one for each of its "
                "parameters, of that parameter's type");
}

/// `f(tree)`, or for a function that takes no such tuple, `f(its elements...)`.
template <class F, class Tree>
decltype(auto) call_or_apply(F& f, Tree&& tree) {
  if constexpr (std::is_invocable_v<F&, Tree&>) {
    return f(tree);
  } else {
    return std::apply(f, tree);
  }
}

template <class F, class Tree>
consteval bool can_call_or_apply() {
  if constexpr (std::is_invocable_v<F&, Tree&>) {
    return true;
  } else if constexpr (TupleLike<Plain<Tree>>) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return std::is_invocable_v<F&, std::tuple_element_t<I, Tree>&...>;
    }(std::make_index_sequence<std::tuple_size_v<Tree>>());
  } else {
    return false;
  }
}

template <class F, class Tree>
using AppliedResult = Plain<decltype(call_or_apply(std::declval<F&>(), std::declval<Tree&>()))>;

template <class T>
concept PairLike = TupleLike<T> && std::tuple_size<T>::value == 2;

template <class T>
concept PlainNumber = std::is_arithmetic_v<T> || std::is_same_v<T, Scalar>;

template <class Result>
constexpr void refuse_number_result() {
  static_assert(always_false<Result>,
                "the function must return a Tensor, not a C++ number: return the tensor without "
                "item(), and call item() on the final result");
}

/// Whether `flatten_values` takes each leaf of `Tree`. The fields of a struct are left for it to
/// check, since a struct may hold others of its type.
template <class Tree>
consteval bool has_value_leaves() {
  using enum TreeStructure::Kind;
  if constexpr (std::is_void_v<Tree> || DynamicTree<Tree> || tree_kind<Tree>() == record) {
    return true;
  } else if constexpr (is_instance<Tree, std::optional> || tree_kind<Tree>() == list) {
    return has_value_leaves<typename Tree::value_type>();
  } else if constexpr (tree_kind<Tree>() == map) {
    return has_value_leaves<typename Tree::mapped_type>();
  } else if constexpr (tree_kind<Tree>() == tuple) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return (has_value_leaves<Plain<std::tuple_element_t<I, Tree>>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<Tree>>());
  } else {
    return std::is_convertible_v<Tree, Value>;
  }
}

/// Whether `FlatCall::over_values` can call `F` with `Args`.
template <class F, class... Args>
concept CallableOverValues =
    CallableWith<F, Args...> && has_value_leaves<std::tuple<std::decay_t<const Args>...>>() &&
    has_value_leaves<ResultOf<F, Args...>>();

}  // namespace strata::detail

#pragma GCC visibility pop
