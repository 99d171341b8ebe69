#pragma once

#include <strata/core/tensor.h>

#include <string_view>

// What the derivatives of eigenvectors and singular vectors share. `products[i][j]` is the inner
// product of vector i with the gradient of vector j.
namespace strata::linalg_ops {

/// The gap, as a share of the largest value, up to which two values count as tied.
[[nodiscard]] double rounding_of(DType dtype);

/// `x`, with NaN where `mask` is set and `x` is not 0. Its derivatives are masked likewise.
[[nodiscard]] Tensor nan_unless_zero(const Tensor& x, const Tensor& mask);

/// `x[i][j] / (values[j] - values[i])`, and 0 on the diagonal.
[[nodiscard]] Tensor over_gaps(const Tensor& x, const Tensor& values);

/// `products`, with NaN for those that matter and would be divided by a gap that is mere rounding.
/// `conditions` are the condition numbers of the values, if those are not 1.
[[nodiscard]] Tensor spoiled_at_ties(const Tensor& products, const Tensor& values,
                                     const Tensor& conditions = {});

/// The size of the gradient `grad` of some vectors, for each matrix. Undefined if that is.
[[nodiscard]] Tensor size_of_gradient(const Tensor& grad, const Tensor& products);

/// Throws if the loss depends on the phases of complex vectors. The imaginary part of the diagonal
/// of `products` is that dependence, and it is judged against the `size` of their gradient.
void check_phases(const Tensor& products, const Tensor& size, std::string_view of);

}  // namespace strata::linalg_ops
