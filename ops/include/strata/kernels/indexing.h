#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/joining.h>

#include <cstdint>
#include <optional>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// The only element of a tensor of any rank. Throws ShapeError unless there is exactly one.
[[nodiscard]] Scalar item(const Tensor& self);

/// The slices of `self` along `dim` that the vector `index` names. Throws IndexError for one that
/// is negative or out of range.
[[nodiscard]] Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index);

/// A copy of `self` with `alpha` times each slice of `source` added to the slice that `index`
/// names.
[[nodiscard]] Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index,
                               const Tensor& source, const Scalar& alpha = 1);
Tensor index_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  const Scalar& alpha = 1);

/// A copy of `self` in which each slice that `index` names is the matching slice of `source`.
[[nodiscard]] Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index,
                                const Tensor& source);
Tensor index_copy_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);

/// A copy of `self` in which each slice that `index` names holds `value`, a number or a 0-dim
/// tensor.
[[nodiscard]] Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index,
                                const Tensor& value);
[[nodiscard]] Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index,
                                const Scalar& value);
Tensor index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value);
Tensor index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value);

/// `index_add`, but combining by "prod", "mean", "amax" or "amin", as `scatter_reduce` does.
[[nodiscard]] Tensor index_reduce(const Tensor& self, int64_t dim, const Tensor& index,
                                  const Tensor& source, std::string_view reduce,
                                  bool include_self = true);
Tensor index_reduce_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                     std::string_view reduce, bool include_self = true);

/// The elements at the row-major positions in `index`, in its shape.
[[nodiscard]] Tensor take(const Tensor& self, const Tensor& index);

/// A copy of `self` with the elements of `source` at those positions, or with `accumulate` added
/// there.
[[nodiscard]] Tensor put(const Tensor& self, const Tensor& index, const Tensor& source,
                         bool accumulate = false);
Tensor put_(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate = false);

// To gather or scatter, each element of `index` names an element of `self`: the one at its own
// coordinates, but for that along `dim`, which it holds. So `index`, of int64 or int32, has the
// rank of `self` and is no larger outside `dim`. A position that is negative or out of range throws
// IndexError.
//
// The arguments of an in-place form may overlap in any way, and one that throws has written
// nothing.

/// The elements that `index` names, in its shape.
///
///     gather(tensor({{1, 2}, {3, 4}}), 1, tensor({{1, 1}, {0, 1}}))  // [[2, 2], [3, 4]]
[[nodiscard]] Tensor gather(const Tensor& self, int64_t dim, const Tensor& index);

/// `gather`, after broadcasting the two outside `dim`, or without it after flattening both. Here a
/// negative position counts from the end.
[[nodiscard]] Tensor take_along_dim(const Tensor& self, const Tensor& indices,
                                    std::optional<int64_t> dim = std::nullopt);

/// A copy of `self` in which the elements that `index` names are those of `src`, which may be
/// larger than `index`. One that is named twice takes the later value; as in PyTorch, both values
/// then get its gradient.
[[nodiscard]] Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index,
                             const Tensor& src);
[[nodiscard]] Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index,
                             const Scalar& value);
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value);

/// `scatter`, but combining by "add" or "multiply".
[[nodiscard]] Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index,
                             const Tensor& src, std::string_view reduce);
[[nodiscard]] Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index,
                             const Scalar& value, std::string_view reduce);
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                std::string_view reduce);
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                std::string_view reduce);

/// `scatter`, but adding. The result does not depend on the number of threads.
[[nodiscard]] Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index,
                                 const Tensor& src);
Tensor scatter_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);

/// `scatter`, but combining what meets in one element by "sum", "prod", "mean", "amax" or "amin".
/// Without `include_self`, an element of `self` counts only if it is never named. A mean of
/// integers is rounded down, and extremes that tie share the gradient evenly.
[[nodiscard]] Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index,
                                    const Tensor& src, std::string_view reduce,
                                    bool include_self = true);
Tensor scatter_reduce_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                       std::string_view reduce, bool include_self = true);

/// `self` and the bool tensor `mask` broadcast together, with the elements of `source` in row-major
/// order wherever `mask` holds. Throws IndexError if `source` runs out.
[[nodiscard]] Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source);
Tensor masked_scatter_(const Tensor& self, const Tensor& mask, const Tensor& source);

/// Each slice along `dim`, or without it each element, several times in a row. A tensor of counts
/// has one for each slice or one for all; the size of the result then depends on data, unless
/// `output_size` states it.
///
///     repeat_interleave(tensor({7, 8}), tensor({1, 3}))  // [7, 8, 8, 8]
[[nodiscard]] Tensor repeat_interleave(const Tensor& self, SymInt repeats,
                                       std::optional<int64_t> dim = std::nullopt,
                                       std::optional<SymInt> output_size = std::nullopt);
[[nodiscard]] Tensor repeat_interleave(const Tensor& self, const Tensor& repeats,
                                       std::optional<int64_t> dim = std::nullopt,
                                       std::optional<SymInt> output_size = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
