#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <vector>

#pragma GCC visibility push(default)

// Integrals and derivatives of a function that is known by its samples.
namespace strata {

/// The integral along `dim` by the trapezoid rule, for samples at the points `x`, or `dx` apart.
/// `x` is a vector, or broadcasts against `y`.
///
///     trapezoid(tensor({1.0, 3.0, 3.0}))  // 5
[[nodiscard]] Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);
[[nodiscard]] Tensor trapezoid(const Tensor& y, const Scalar& dx = 1, int64_t dim = -1);
[[nodiscard]] Tensor trapz(const Tensor& y, const Tensor& x, int64_t dim = -1);
[[nodiscard]] Tensor trapz(const Tensor& y, double dx = 1, int64_t dim = -1);

/// The integrals from the first sample to each of the others.
[[nodiscard]] Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);
[[nodiscard]] Tensor cumulative_trapezoid(const Tensor& y, const Scalar& dx = 1, int64_t dim = -1);

/// The derivative along each of `dim`, or of all dimensions, by central differences. At the ends
/// they are one-sided, and of order `edge_order`: 1 or 2. `spacing` is one step, or for each
/// dimension a step or a vector of coordinates. For the gradient of a computation, see `grad`.
///
///     gradient(tensor({1.0, 4.0, 9.0}))[0]  // [3, 4, 5]
[[nodiscard]] std::vector<Tensor> gradient(const Tensor& self, const Scalar& spacing = 1,
                                           const DimList& dim = {}, int64_t edge_order = 1);
[[nodiscard]] std::vector<Tensor> gradient(const Tensor& self, const std::vector<Scalar>& spacing,
                                           const DimList& dim = {}, int64_t edge_order = 1);
[[nodiscard]] std::vector<Tensor> gradient(const Tensor& self, const std::vector<Tensor>& spacing,
                                           const DimList& dim = {}, int64_t edge_order = 1);

}  // namespace strata

#pragma GCC visibility pop
