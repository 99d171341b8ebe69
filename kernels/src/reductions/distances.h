#pragma once

#include <strata/core/tensor.h>

// Distances between rows. The tensors are all float32 or all float64, their leading dimensions
// broadcast to those of `out`, and `out` is contiguous.
namespace strata::cpu {

void cdist(const Tensor& x1, const Tensor& x2, double p, const Tensor& out);

/// The gradient of `x1`.
void cdist_backward(const Tensor& grad, const Tensor& x1, const Tensor& x2, double p,
                    const Tensor& distances, Tensor& out);

}  // namespace strata::cpu
