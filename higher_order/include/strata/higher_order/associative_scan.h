#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#include <cstdint>
#include <type_traits>

#pragma GCC visibility push(default)

namespace strata {

struct AssociativeScanOptions {
  /// Along which `xs` is sliced. A negative one counts from the end of its first tensor.
  int64_t dim = 0;
  /// Accumulates from the last slice to the first, so the first argument of `combine` stands for
  /// the slices that lie further on.
  bool reverse = false;
};

namespace detail {

[[nodiscard]] std::vector<Tensor> associative_scan_trees(const TreeFunction& combine,
                                                         const FlatTrees& xs,
                                                         const AssociativeScanOptions& options);

template <class F, class Xs>
concept CombinesSlices = CallableWith<F, Xs, Xs> && !std::is_void_v<ResultOf<F, Xs, Xs>> &&
                         !PlainNumber<ResultOf<F, Xs, Xs>>;

template <class F, class Xs>
constexpr void refuse_combine() {
  static_assert(always_false<F, Xs>,
                "the function of associative_scan is called as combine(a, b): give it two "
                "parameters and a result, all with the type of `xs`");
}

}  // namespace detail

/// The running combinations of the slices of `xs`, a tree of tensors: `x0`, `combine(x0, x1)`,
/// `combine(combine(x0, x1), x2)` and so on, stacked as `xs` is. `combine` takes two slices and
/// must be associative, but need not be commutative or pointwise.
///
///     Tensor products = associative_scan(
///         [](const Tensor& a, const Tensor& b) { return matmul(a, b); }, matrices);
///
/// `combine` is captured as the function of `map` is. For n slices it runs on fewer than 2n pairs,
/// in at most 2 log2(n) batches. Throws BodyError if it draws random numbers, or if its result
/// differs from a slice in structure, shape, dtype or device.
template <class F, class Xs>
[[nodiscard]] Xs associative_scan(F&& combine, const Xs& xs,
                                  const AssociativeScanOptions& options = {}) {
  if constexpr (!detail::CombinesSlices<F, Xs>) {
    detail::refuse_combine<F, Xs>();
    return xs;
  } else {
    detail::refuse_hidden_tensors<detail::hides_tensors<Xs>()>();
    detail::FlatCallOf<F, Xs, Xs> call(xs, xs);
    return tree_unflatten(
        xs, detail::associative_scan_trees(call.over_tensors(combine),
                                           {tree_structure(xs), tree_leaves(xs)}, options));
  }
}

}  // namespace strata

#pragma GCC visibility pop
