#pragma once

#include <strata/higher_order/detail/branches.h>

#include <concepts>
#include <utility>
#include <variant>

#pragma GCC visibility push(default)

namespace strata {

/// What `cond` goes by: a bool, a symbolic one, or whether a tensor's only element is non-zero.
struct Predicate {
  // NOLINTBEGIN(google-explicit-constructor): it is written as any of these.
  Predicate(std::same_as<bool> auto truth) : Predicate(SymBool(truth)) {}
  Predicate(SymBool truth);
  Predicate(Tensor truth);
  // NOLINTEND(google-explicit-constructor)

  std::variant<SymBool, Tensor> value;
};

namespace detail {

[[nodiscard]] BranchResult cond_trees(const Predicate& pred, const Branches& branches,
                                      const FlatTrees& inputs);

template <class IfTrue, class IfFalse>
constexpr void refuse_branches() {
  static_assert(always_false<IfTrue, IfFalse>,
                "the branches of cond must return the same type: have both return a Tensor, or "
                "both the same tuple of tensors");
}

}  // namespace detail

/// `pred ? on_true(operands...) : on_false(operands...)`, in a form that a trace keeps and `vmap`
/// can batch.
///
///     Tensor y = cond(sum(x) > 0, [&] { return sqrt(x); }, [&] { return 3 * x; });
///
/// Unless `pred` is a plain bool, both functions are called once, on fakes, and the graph of the
/// chosen one runs. They may write only to tensors that they make, and must return trees that agree
/// in structure, dtype, device and rank; otherwise this throws BodyError. The trees may hold
/// numbers. One in which the branches differ must be a `SymInt` or a `Scalar` to be traced.
template <class OnTrue, class OnFalse, class... Operands>
[[nodiscard]] auto cond(const Predicate& pred, OnTrue&& on_true, OnFalse&& on_false,
                        const Operands&... operands) {
  if constexpr (!detail::CallableWith<OnTrue, Operands...>) {
    detail::refuse_arguments<OnTrue, Operands...>();
    return detail::refused_result<detail::LikelyResult<OnTrue>>();
  } else if constexpr (!detail::CallableWith<OnFalse, Operands...>) {
    detail::refuse_arguments<OnFalse, Operands...>();
    return detail::refused_result<detail::LikelyResult<OnTrue>>();
  } else if constexpr (!detail::BranchesAgree<detail::ResultOf<OnTrue, Operands...>,
                                              detail::ResultOf<OnFalse, Operands...>>) {
    detail::refuse_branches<detail::ResultOf<OnTrue, Operands...>,
                            detail::ResultOf<OnFalse, Operands...>>();
    return detail::refused_result<
        std::conditional_t<detail::PlainNumber<detail::ResultOf<OnTrue, Operands...>>, Tensor,
                           detail::LikelyResult<OnTrue>>>();
  } else {
    detail::FlatCallOf<OnTrue, Operands...> call(operands...);
    const detail::Branches branches =
        detail::branches_of(call, {call.over_tensors(on_true), call.over_tensors(on_false)});
    return detail::rebuild_chosen(call, detail::cond_trees(pred, branches, call.flat_inputs()));
  }
}

}  // namespace strata

#pragma GCC visibility pop
