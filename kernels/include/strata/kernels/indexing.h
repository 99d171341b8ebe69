#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <vector>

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

/// Joins tensors along a dimension that they have, promoting their dtypes.
[[nodiscard]] Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
[[nodiscard]] Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace strata
