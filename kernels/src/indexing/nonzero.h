#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

namespace strata::cpu {

/// The coordinates of the elements of `self` that are not zero, as int64 rows.
[[nodiscard]] Tensor nonzero(const Tensor& self);

/// For each element of `mask` that is not zero, the sum of its coordinates times `strides`, as an
/// int64 vector.
[[nodiscard]] Tensor nonzero_offsets(const Tensor& mask, const Dims& strides);

}  // namespace strata::cpu
