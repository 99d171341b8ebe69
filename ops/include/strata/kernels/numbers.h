#pragma once

#include <strata/core/promotion.h>
#include <strata/core/tensor.h>

#include <tuple>

#pragma GCC visibility push(default)

// How numbers are built: their factors, their bits and their dtypes.
namespace strata {

// The greatest common divisor and the least common multiple, without signs. Each throws TypeError
// unless its arguments are integers.
[[nodiscard]] Tensor gcd(const Tensor& self, const Tensor& other);
Tensor gcd_(const Tensor& self, const Tensor& other);
Tensor gcd_out(const Tensor& out, const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor lcm(const Tensor& self, const Tensor& other);
Tensor lcm_(const Tensor& self, const Tensor& other);
Tensor lcm_out(const Tensor& out, const Tensor& self, const Tensor& other);

/// The neighbour of `self` in the direction of `other`, among the numbers of the result's dtype.
[[nodiscard]] Tensor nextafter(const Tensor& self, const Tensor& other);
Tensor nextafter_(const Tensor& self, const Tensor& other);
Tensor nextafter_out(const Tensor& out, const Tensor& self, const Tensor& other);

/// A mantissa of size 0.5 or more and below 1, and an int32 power of 2, whose product is `self`.
/// Zero, the infinities and NaN are their own mantissas.
///
///     frexp(tensor(12.0))  // 0.75 and 4
[[nodiscard]] std::tuple<Tensor, Tensor> frexp(const Tensor& self);

/// Whether the one element of `self` is not 0. Throws ShapeError for any other number of elements.
[[nodiscard]] bool is_nonzero(const Tensor& self);

/// The dtype that these operands of a pointwise operator are promoted to.
[[nodiscard]] DType result_type(const Tensor& tensor, const Tensor& other);
[[nodiscard]] DType result_type(const Tensor& tensor, const Scalar& other);
[[nodiscard]] DType result_type(const Scalar& scalar, const Tensor& tensor);
[[nodiscard]] DType result_type(const Scalar& scalar1, const Scalar& scalar2);

}  // namespace strata

#pragma GCC visibility pop
