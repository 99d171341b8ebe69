#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

// Operators on the bits of integers and bools. They follow the rules in
// <strata/kernels/pointwise.h>.
namespace strata {

[[nodiscard]] Tensor bitwise_not(const Tensor& self);
Tensor bitwise_not_(const Tensor& self);

[[nodiscard]] Tensor bitwise_and(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor bitwise_and(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor bitwise_and(const Scalar& self, const Tensor& other);
Tensor bitwise_and_(const Tensor& self, const Tensor& other);
Tensor bitwise_and_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor bitwise_or(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor bitwise_or(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor bitwise_or(const Scalar& self, const Tensor& other);
Tensor bitwise_or_(const Tensor& self, const Tensor& other);
Tensor bitwise_or_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor bitwise_xor(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor bitwise_xor(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor bitwise_xor(const Scalar& self, const Tensor& other);
Tensor bitwise_xor_(const Tensor& self, const Tensor& other);
Tensor bitwise_xor_(const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor bitwise_left_shift(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor bitwise_left_shift(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor bitwise_left_shift(const Scalar& self, const Tensor& other);
Tensor bitwise_left_shift_(const Tensor& self, const Tensor& other);
Tensor bitwise_left_shift_(const Tensor& self, const Scalar& other);

/// Keeps the sign of a signed integer.
[[nodiscard]] Tensor bitwise_right_shift(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor bitwise_right_shift(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor bitwise_right_shift(const Scalar& self, const Tensor& other);
Tensor bitwise_right_shift_(const Tensor& self, const Tensor& other);
Tensor bitwise_right_shift_(const Tensor& self, const Scalar& other);

// C++ operators

[[nodiscard]] inline Tensor operator~(const Tensor& a) { return bitwise_not(a); }

[[nodiscard]] inline Tensor operator&(const Tensor& a, const Tensor& b) {
  return bitwise_and(a, b);
}
[[nodiscard]] inline Tensor operator&(const Tensor& a, const Scalar& b) {
  return bitwise_and(a, b);
}
[[nodiscard]] inline Tensor operator&(const Scalar& a, const Tensor& b) {
  return bitwise_and(b, a);
}
[[nodiscard]] inline Tensor operator|(const Tensor& a, const Tensor& b) { return bitwise_or(a, b); }
[[nodiscard]] inline Tensor operator|(const Tensor& a, const Scalar& b) { return bitwise_or(a, b); }
[[nodiscard]] inline Tensor operator|(const Scalar& a, const Tensor& b) { return bitwise_or(b, a); }
[[nodiscard]] inline Tensor operator^(const Tensor& a, const Tensor& b) {
  return bitwise_xor(a, b);
}
[[nodiscard]] inline Tensor operator^(const Tensor& a, const Scalar& b) {
  return bitwise_xor(a, b);
}
[[nodiscard]] inline Tensor operator^(const Scalar& a, const Tensor& b) {
  return bitwise_xor(b, a);
}
[[nodiscard]] Tensor operator<<(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator<<(const Tensor& a, const Scalar& b);
[[nodiscard]] Tensor operator>>(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator>>(const Tensor& a, const Scalar& b);

inline Tensor operator&=(const Tensor& a, const Tensor& b) { return bitwise_and_(a, b); }
inline Tensor operator&=(const Tensor& a, const Scalar& b) { return bitwise_and_(a, b); }
inline Tensor operator|=(const Tensor& a, const Tensor& b) { return bitwise_or_(a, b); }
inline Tensor operator|=(const Tensor& a, const Scalar& b) { return bitwise_or_(a, b); }
inline Tensor operator^=(const Tensor& a, const Tensor& b) { return bitwise_xor_(a, b); }
inline Tensor operator^=(const Tensor& a, const Scalar& b) { return bitwise_xor_(a, b); }
Tensor operator<<=(const Tensor& a, const Tensor& b);
Tensor operator<<=(const Tensor& a, const Scalar& b);
Tensor operator>>=(const Tensor& a, const Tensor& b);
Tensor operator>>=(const Tensor& a, const Scalar& b);

}  // namespace strata

#pragma GCC visibility pop
