#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

// Arguments may have any strides and dtype, and results are contiguous.
namespace strata::cpu {

/// The first of the elements in order along `dim`, as many as `values` has room for.
void sort(const Tensor& self, int64_t dim, bool descending, const Tensor& values,
          const Tensor& indices);

/// `sequence` is a vector, or has a row for each row of `values`, whose dtype it shares.
void searchsorted(const Tensor& sequence, const Tensor& values, bool right, const Tensor& out);

}  // namespace strata::cpu
