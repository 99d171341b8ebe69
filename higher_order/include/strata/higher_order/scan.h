#pragma once

#include <strata/dispatch/detail/flat_call.h>

#include <cstdint>

#pragma GCC visibility push(default)

namespace strata {

struct ScanOptions {
  /// Along which `xs` is sliced. A negative one counts from the end of its first tensor. The `ys`
  /// are stacked there too, or at dim 0 if their rank is too low.
  int64_t dim = 0;
  /// Visits the slices from last to first. Each `y` stays at the position of its slice.
  bool reverse = false;
};

namespace detail {

[[nodiscard]] std::vector<Tensor> scan_trees(const TreeFunction& f, const FlatTrees& inputs,
                                             const ScanOptions& options);

}  // namespace detail

/// Carries a state along `xs`. `f(carry, slice)` returns a pair of the next carry and a `y`, and
/// the result is a pair of the last carry and the stacked `ys`. All are trees of tensors.
///
///     auto [last, states] = scan([&](const Tensor& h, const Tensor& x) {
///       Tensor next = tanh(matmul(h, w) + x);
///       return std::pair(next, next);
///     }, h0, xs);
///
/// `f` is captured as that of `map` is. Throws BodyError if it changes the structure of the carry,
/// or a shape, dtype or device in it. Backward recomputes the carries, and keeps nothing else.
template <class F, class Carry, class Xs>
[[nodiscard]] auto scan(F&& f, const Carry& init, const Xs& xs, const ScanOptions& options = {}) {
  static_assert(std::tuple_size_v<std::invoke_result_t<F&, Carry&, Xs&>> == 2,
                "return a pair of the next carry and the output, which may be an empty tuple");
  detail::FlatCallOf<F, Carry, Xs> call(init, xs);
  return call.rebuild(detail::scan_trees(call.over_tensors(f), call.flat_inputs(), options));
}

}  // namespace strata

#pragma GCC visibility pop
