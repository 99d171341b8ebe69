#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#include "families/reduction.h"

// The CPU kernels of the reductions. `self` may have any strides and dtype. Each result is
// contiguous, and has one element for each position along the dimensions that are not reduced.
namespace strata::cpu {

enum class Extreme : uint8_t { max, min };

// These two first cast the elements to the dtype of `out`.
void sum(const Tensor& self, const ReducedDims& dims, const Tensor& out);
void mean(const Tensor& self, const ReducedDims& dims, const Tensor& out);

/// `dims` must hold elements. An index counts them in row-major order, and names the first extreme
/// or NaN. Either result may be left undefined.
void extreme(Extreme which, const Tensor& self, const ReducedDims& dims, const Tensor& values,
             const Tensor& indices = {});

}  // namespace strata::cpu
