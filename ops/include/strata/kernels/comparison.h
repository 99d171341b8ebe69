#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

// Comparisons and logic, which give bools. They follow the rules in <strata/kernels/pointwise.h>.
// The in-place forms write 0 or 1 in the dtype of `self`.
namespace strata {

[[nodiscard]] Tensor eq(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor eq(const Tensor& self, const Scalar& other);
Tensor eq_(const Tensor& self, const Tensor& other);
Tensor eq_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor ne(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor ne(const Tensor& self, const Scalar& other);
Tensor ne_(const Tensor& self, const Tensor& other);
Tensor ne_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor lt(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor lt(const Tensor& self, const Scalar& other);
Tensor lt_(const Tensor& self, const Tensor& other);
Tensor lt_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor le(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor le(const Tensor& self, const Scalar& other);
Tensor le_(const Tensor& self, const Tensor& other);
Tensor le_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor gt(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor gt(const Tensor& self, const Scalar& other);
Tensor gt_(const Tensor& self, const Tensor& other);
Tensor gt_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor ge(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor ge(const Tensor& self, const Scalar& other);
Tensor ge_(const Tensor& self, const Tensor& other);
Tensor ge_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor isnan(const Tensor& self);
[[nodiscard]] Tensor isinf(const Tensor& self);
[[nodiscard]] Tensor isfinite(const Tensor& self);
[[nodiscard]] Tensor isposinf(const Tensor& self);
[[nodiscard]] Tensor isneginf(const Tensor& self);
/// Whether the sign is negative, as it is for -0.0.
[[nodiscard]] Tensor signbit(const Tensor& self);

/// Whether `|self - other| <= atol + rtol * |other|`. An infinity is close only to itself, and so
/// is NaN with `equal_nan`. The two must have one dtype.
[[nodiscard]] Tensor isclose(const Tensor& self, const Tensor& other, double rtol = 1e-5,
                             double atol = 1e-8, bool equal_nan = false);

// These two give one answer, which they read from the device. So a function that is traced cannot
// call them.

/// Whether `isclose` holds for every element.
[[nodiscard]] bool allclose(const Tensor& self, const Tensor& other, double rtol = 1e-5,
                            double atol = 1e-8, bool equal_nan = false);
/// Whether the two have the same shape and equal elements. NaN equals nothing.
[[nodiscard]] bool equal(const Tensor& self, const Tensor& other);

/// The logical operators take any dtype, and count all but zero as true.
[[nodiscard]] Tensor logical_not(const Tensor& self);
Tensor logical_not_(const Tensor& self);
[[nodiscard]] Tensor logical_and(const Tensor& self, const Tensor& other);
Tensor logical_and_(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor logical_or(const Tensor& self, const Tensor& other);
Tensor logical_or_(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor logical_xor(const Tensor& self, const Tensor& other);
Tensor logical_xor_(const Tensor& self, const Tensor& other);

// C++ operators

[[nodiscard]] inline Tensor operator==(const Tensor& a, const Tensor& b) { return eq(a, b); }
[[nodiscard]] inline Tensor operator==(const Tensor& a, const Scalar& b) { return eq(a, b); }
[[nodiscard]] inline Tensor operator==(const Scalar& a, const Tensor& b) { return eq(b, a); }
[[nodiscard]] inline Tensor operator!=(const Tensor& a, const Tensor& b) { return ne(a, b); }
[[nodiscard]] inline Tensor operator!=(const Tensor& a, const Scalar& b) { return ne(a, b); }
[[nodiscard]] inline Tensor operator!=(const Scalar& a, const Tensor& b) { return ne(b, a); }
[[nodiscard]] inline Tensor operator<(const Tensor& a, const Tensor& b) { return lt(a, b); }
[[nodiscard]] inline Tensor operator<(const Tensor& a, const Scalar& b) { return lt(a, b); }
[[nodiscard]] inline Tensor operator<(const Scalar& a, const Tensor& b) { return gt(b, a); }
[[nodiscard]] inline Tensor operator<=(const Tensor& a, const Tensor& b) { return le(a, b); }
[[nodiscard]] inline Tensor operator<=(const Tensor& a, const Scalar& b) { return le(a, b); }
[[nodiscard]] inline Tensor operator<=(const Scalar& a, const Tensor& b) { return ge(b, a); }
[[nodiscard]] inline Tensor operator>(const Tensor& a, const Tensor& b) { return gt(a, b); }
[[nodiscard]] inline Tensor operator>(const Tensor& a, const Scalar& b) { return gt(a, b); }
[[nodiscard]] inline Tensor operator>(const Scalar& a, const Tensor& b) { return lt(b, a); }
[[nodiscard]] inline Tensor operator>=(const Tensor& a, const Tensor& b) { return ge(a, b); }
[[nodiscard]] inline Tensor operator>=(const Tensor& a, const Scalar& b) { return ge(a, b); }
[[nodiscard]] inline Tensor operator>=(const Scalar& a, const Tensor& b) { return le(b, a); }

}  // namespace strata

#pragma GCC visibility pop
