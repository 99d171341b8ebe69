#pragma once

#include <strata/core/tensor.h>

namespace strata::cpu {

/// Fills the contiguous `out` with `beta * addend + alpha * a @ b`, for two matrices or two stacks
/// of them. `addend` broadcasts to one matrix, and is not read if `beta` is 0.
void matmul(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
            const Scalar& alpha, const Tensor& out);

/// The part of `matmul` for complex numbers. `addend` may be undefined.
void complex_matmul(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
                    const Scalar& alpha, const Tensor& out);

}  // namespace strata::cpu
