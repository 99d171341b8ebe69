#pragma once

#include <strata/core/tensor.h>

// The CPU kernels beneath `embedding_bag`. Element i of the vector `indices` names a row of the
// floating matrix `weight`, and element i of `bags` the row of `out` that it goes to, in any order.
// Arguments may have any strides, and `out` is contiguous. Positions are checked.
namespace strata::cpu {

/// The bag of each position along the rows of `out`, for bags that start at the rows of `offsets`.
void bag_numbers(const Tensor& offsets, const Tensor& out);

/// The total of each bag's rows, each times its element of `factors` if that is defined.
void bag_sum(const Tensor& weight, const Tensor& indices, const Tensor& bags, const Tensor& factors,
             const Tensor& out);

/// For each bag and column, the first of its rows to hold the maximum or NaN, or -1 if it has none.
void bag_argmax(const Tensor& weight, const Tensor& indices, const Tensor& bags, const Tensor& out);

}  // namespace strata::cpu
