#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/bitwise.h>
#include <strata/kernels/comparison.h>
#include <strata/kernels/pointwise_out.h>

#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

// Operators that work element by element. Their operands broadcast against each other and are
// promoted to one dtype (see <strata/core/promotion.h>), and the result's dimensions lie in memory
// in the order that theirs do. Integers wrap on overflow.
//
// A name that ends in `_` writes its result to `self`, and one that ends in `_out` to `out`. Both
// return that tensor and keep its shape and dtype. They throw ShapeError if the result has another
// shape or the tensor's elements overlap each other, and TypeError if the result cannot be cast to
// its dtype. It may overlap the operands in any way. <strata/kernels/pointwise_out.h> declares
// the `_out` forms.
namespace strata {

// Arithmetic

/// `self + alpha * other`. `alpha` may be a float only if the result is.
[[nodiscard]] Tensor add(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
[[nodiscard]] Tensor add(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor add_(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
Tensor add_(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);

/// `self - alpha * other`. Throws TypeError for bools.
[[nodiscard]] Tensor sub(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
[[nodiscard]] Tensor sub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor sub_(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
Tensor sub_(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);

/// `other - alpha * self`
[[nodiscard]] Tensor rsub(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
[[nodiscard]] Tensor rsub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);

[[nodiscard]] Tensor mul(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor mul(const Tensor& self, const Scalar& other);
Tensor mul_(const Tensor& self, const Tensor& other);
Tensor mul_(const Tensor& self, const Scalar& other);

/// True division: integers give a float.
[[nodiscard]] Tensor div(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor div(const Tensor& self, const Scalar& other);
Tensor div_(const Tensor& self, const Tensor& other);
Tensor div_(const Tensor& self, const Scalar& other);

/// Division rounded by "trunc" or "floor", which keeps integers as they are and throws ValueError
/// if one is divided by zero.
[[nodiscard]] Tensor div(const Tensor& self, const Tensor& other,
                         const std::optional<std::string>& rounding_mode);
[[nodiscard]] Tensor div(const Tensor& self, const Scalar& other,
                         const std::optional<std::string>& rounding_mode);
Tensor div_(const Tensor& self, const Tensor& other,
            const std::optional<std::string>& rounding_mode);
Tensor div_(const Tensor& self, const Scalar& other,
            const std::optional<std::string>& rounding_mode);

/// `div(self, other, "floor")`
[[nodiscard]] Tensor floor_divide(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor floor_divide(const Tensor& self, const Scalar& other);
Tensor floor_divide_(const Tensor& self, const Tensor& other);
Tensor floor_divide_(const Tensor& self, const Scalar& other);

/// What `div(self, other, "floor")` leaves over, which has the sign of `other`. Throws ValueError
/// if an integer is divided by zero.
[[nodiscard]] Tensor remainder(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor remainder(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor remainder(const Scalar& self, const Tensor& other);
Tensor remainder_(const Tensor& self, const Tensor& other);
Tensor remainder_(const Tensor& self, const Scalar& other);

/// What `div(self, other, "trunc")` leaves over, which has the sign of `self`. Throws ValueError if
/// an integer is divided by zero.
[[nodiscard]] Tensor fmod(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor fmod(const Tensor& self, const Scalar& other);
Tensor fmod_(const Tensor& self, const Tensor& other);
Tensor fmod_(const Tensor& self, const Scalar& other);

/// An integer to a negative power is an error if the exponent is a number, and is truncated if it
/// is a tensor.
[[nodiscard]] Tensor pow(const Tensor& self, const Tensor& exponent);
[[nodiscard]] Tensor pow(const Tensor& self, const Scalar& exponent);
[[nodiscard]] Tensor pow(const Scalar& self, const Tensor& exponent);
Tensor pow_(const Tensor& self, const Tensor& exponent);
Tensor pow_(const Tensor& self, const Scalar& exponent);

/// `pow` in float64, whatever the operands are.
[[nodiscard]] Tensor float_power(const Tensor& self, const Tensor& exponent);
[[nodiscard]] Tensor float_power(const Tensor& self, const Scalar& exponent);
[[nodiscard]] Tensor float_power(const Scalar& self, const Tensor& exponent);

/// `self * 2^other`
[[nodiscard]] Tensor ldexp(const Tensor& self, const Tensor& other);

/// `self + weight * (end - self)`, exact at both ends. The tensors must have one floating dtype.
[[nodiscard]] Tensor lerp(const Tensor& self, const Tensor& end, const Tensor& weight);
[[nodiscard]] Tensor lerp(const Tensor& self, const Tensor& end, const Scalar& weight);
Tensor lerp_(const Tensor& self, const Tensor& end, const Tensor& weight);
Tensor lerp_(const Tensor& self, const Tensor& end, const Scalar& weight);

/// `self + value * tensor1 * tensor2`
[[nodiscard]] Tensor addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                             const Scalar& value = 1);
Tensor addcmul_(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                const Scalar& value = 1);

/// `self + value * tensor1 / tensor2`. Throws TypeError unless one of the two is floating.
[[nodiscard]] Tensor addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                             const Scalar& value = 1);
Tensor addcdiv_(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                const Scalar& value = 1);

[[nodiscard]] Tensor neg(const Tensor& self);
Tensor neg_(const Tensor& self);
[[nodiscard]] Tensor abs(const Tensor& self);
Tensor abs_(const Tensor& self);
/// -1, 0 or 1; 0 for NaN.
[[nodiscard]] Tensor sign(const Tensor& self);
Tensor sign_(const Tensor& self);
[[nodiscard]] Tensor square(const Tensor& self);
Tensor square_(const Tensor& self);
/// The magnitude of `self` with the sign of `other`.
[[nodiscard]] Tensor copysign(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor copysign(const Tensor& self, const Scalar& other);
Tensor copysign_(const Tensor& self, const Tensor& other);
Tensor copysign_(const Tensor& self, const Scalar& other);

// Rounding, which keeps the dtype

[[nodiscard]] Tensor ceil(const Tensor& self);
Tensor ceil_(const Tensor& self);
[[nodiscard]] Tensor floor(const Tensor& self);
Tensor floor_(const Tensor& self);
[[nodiscard]] Tensor trunc(const Tensor& self);
Tensor trunc_(const Tensor& self);
/// Ties go to the even neighbour.
[[nodiscard]] Tensor round(const Tensor& self);
Tensor round_(const Tensor& self);
/// To a multiple of `10^-decimals`. Throws TypeError unless `self` is floating.
[[nodiscard]] Tensor round(const Tensor& self, int64_t decimals);
Tensor round_(const Tensor& self, int64_t decimals);
/// `self - trunc(self)`
[[nodiscard]] Tensor frac(const Tensor& self);
Tensor frac_(const Tensor& self);

// Functions of real numbers, for which integers and bools give the default float dtype

[[nodiscard]] Tensor reciprocal(const Tensor& self);
Tensor reciprocal_(const Tensor& self);
[[nodiscard]] Tensor sqrt(const Tensor& self);
Tensor sqrt_(const Tensor& self);
[[nodiscard]] Tensor rsqrt(const Tensor& self);
Tensor rsqrt_(const Tensor& self);
[[nodiscard]] Tensor exp(const Tensor& self);
Tensor exp_(const Tensor& self);
[[nodiscard]] Tensor exp2(const Tensor& self);
Tensor exp2_(const Tensor& self);
/// `exp(self) - 1`, accurate near zero.
[[nodiscard]] Tensor expm1(const Tensor& self);
Tensor expm1_(const Tensor& self);
[[nodiscard]] Tensor log(const Tensor& self);
Tensor log_(const Tensor& self);
[[nodiscard]] Tensor log2(const Tensor& self);
Tensor log2_(const Tensor& self);
[[nodiscard]] Tensor log10(const Tensor& self);
Tensor log10_(const Tensor& self);
/// `log(1 + self)`, accurate near zero.
[[nodiscard]] Tensor log1p(const Tensor& self);
Tensor log1p_(const Tensor& self);
[[nodiscard]] Tensor sin(const Tensor& self);
Tensor sin_(const Tensor& self);
[[nodiscard]] Tensor cos(const Tensor& self);
Tensor cos_(const Tensor& self);
[[nodiscard]] Tensor tan(const Tensor& self);
Tensor tan_(const Tensor& self);
[[nodiscard]] Tensor asin(const Tensor& self);
Tensor asin_(const Tensor& self);
[[nodiscard]] Tensor acos(const Tensor& self);
Tensor acos_(const Tensor& self);
[[nodiscard]] Tensor atan(const Tensor& self);
Tensor atan_(const Tensor& self);
/// The angle of the point (`other`, `self`), from -pi to pi.
[[nodiscard]] Tensor atan2(const Tensor& self, const Tensor& other);
Tensor atan2_(const Tensor& self, const Tensor& other);
/// `sqrt(self^2 + other^2)`, without overflow.
[[nodiscard]] Tensor hypot(const Tensor& self, const Tensor& other);
Tensor hypot_(const Tensor& self, const Tensor& other);
/// Degrees to radians, and back.
[[nodiscard]] Tensor deg2rad(const Tensor& self);
Tensor deg2rad_(const Tensor& self);
[[nodiscard]] Tensor rad2deg(const Tensor& self);
Tensor rad2deg_(const Tensor& self);
[[nodiscard]] Tensor sinh(const Tensor& self);
Tensor sinh_(const Tensor& self);
[[nodiscard]] Tensor cosh(const Tensor& self);
Tensor cosh_(const Tensor& self);
[[nodiscard]] Tensor tanh(const Tensor& self);
Tensor tanh_(const Tensor& self);
[[nodiscard]] Tensor asinh(const Tensor& self);
Tensor asinh_(const Tensor& self);
[[nodiscard]] Tensor acosh(const Tensor& self);
Tensor acosh_(const Tensor& self);
[[nodiscard]] Tensor atanh(const Tensor& self);
Tensor atanh_(const Tensor& self);
[[nodiscard]] Tensor sigmoid(const Tensor& self);
Tensor sigmoid_(const Tensor& self);
[[nodiscard]] Tensor erf(const Tensor& self);
Tensor erf_(const Tensor& self);

// Choosing between values

/// NaN if either is. Ties share the gradient equally.
[[nodiscard]] Tensor maximum(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor minimum(const Tensor& self, const Tensor& other);
/// Other names for those two.
[[nodiscard]] Tensor max(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor min(const Tensor& self, const Tensor& other);
/// `maximum` and `minimum`, but NaN only if both are.
[[nodiscard]] Tensor fmax(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor fmin(const Tensor& self, const Tensor& other);

/// 0 where `self` is negative, 1 where it is positive, and `values` where it is 0.
[[nodiscard]] Tensor heaviside(const Tensor& self, const Tensor& values);
Tensor heaviside_(const Tensor& self, const Tensor& values);

/// At least one bound must be given. If `min > max`, every element becomes `max`.
[[nodiscard]] Tensor clamp(const Tensor& self, const std::optional<Scalar>& min,
                           const std::optional<Scalar>& max = std::nullopt);
Tensor clamp_(const Tensor& self, const std::optional<Scalar>& min,
              const std::optional<Scalar>& max = std::nullopt);
/// An undefined tensor is an absent bound.
[[nodiscard]] Tensor clamp(const Tensor& self, const Tensor& min, const Tensor& max = {});
Tensor clamp_(const Tensor& self, const Tensor& min, const Tensor& max = {});

[[nodiscard]] Tensor clamp_min(const Tensor& self, const Tensor& min);
[[nodiscard]] Tensor clamp_min(const Tensor& self, const Scalar& min);
Tensor clamp_min_(const Tensor& self, const Tensor& min);
Tensor clamp_min_(const Tensor& self, const Scalar& min);

[[nodiscard]] Tensor clamp_max(const Tensor& self, const Tensor& max);
[[nodiscard]] Tensor clamp_max(const Tensor& self, const Scalar& max);
Tensor clamp_max_(const Tensor& self, const Tensor& max);
Tensor clamp_max_(const Tensor& self, const Scalar& max);

/// Replaces NaN and the two infinities: by default with zero and the dtype's finite extremes.
[[nodiscard]] Tensor nan_to_num(const Tensor& self, std::optional<double> nan = std::nullopt,
                                std::optional<double> posinf = std::nullopt,
                                std::optional<double> neginf = std::nullopt);
Tensor nan_to_num_(const Tensor& self, std::optional<double> nan = std::nullopt,
                   std::optional<double> posinf = std::nullopt,
                   std::optional<double> neginf = std::nullopt);

/// `self` where the bool tensor `condition` holds, and `other` elsewhere.
[[nodiscard]] Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other);
[[nodiscard]] Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other);

/// `value`, a number or a 0-dim tensor, where the bool tensor `mask` holds. Keeps the dtype of
/// `self`.
[[nodiscard]] Tensor masked_fill(const Tensor& self, const Tensor& mask, const Scalar& value);
[[nodiscard]] Tensor masked_fill(const Tensor& self, const Tensor& mask, const Tensor& value);
Tensor masked_fill_(const Tensor& self, const Tensor& mask, const Scalar& value);
Tensor masked_fill_(const Tensor& self, const Tensor& mask, const Tensor& value);

// C++ operators

[[nodiscard]] inline Tensor operator-(const Tensor& a) { return neg(a); }

[[nodiscard]] inline Tensor operator+(const Tensor& a, const Tensor& b) { return add(a, b); }
[[nodiscard]] inline Tensor operator+(const Tensor& a, const Scalar& b) { return add(a, b); }
[[nodiscard]] inline Tensor operator+(const Scalar& a, const Tensor& b) { return add(b, a); }
[[nodiscard]] inline Tensor operator-(const Tensor& a, const Tensor& b) { return sub(a, b); }
[[nodiscard]] inline Tensor operator-(const Tensor& a, const Scalar& b) { return sub(a, b); }
[[nodiscard]] inline Tensor operator-(const Scalar& a, const Tensor& b) { return rsub(b, a); }
[[nodiscard]] inline Tensor operator*(const Tensor& a, const Tensor& b) { return mul(a, b); }
[[nodiscard]] inline Tensor operator*(const Tensor& a, const Scalar& b) { return mul(a, b); }
[[nodiscard]] inline Tensor operator*(const Scalar& a, const Tensor& b) { return mul(b, a); }
[[nodiscard]] inline Tensor operator/(const Tensor& a, const Tensor& b) { return div(a, b); }
[[nodiscard]] inline Tensor operator/(const Tensor& a, const Scalar& b) { return div(a, b); }
[[nodiscard]] inline Tensor operator/(const Scalar& a, const Tensor& b) {
  return div(Tensor::from_number(a), b);
}
[[nodiscard]] inline Tensor operator%(const Tensor& a, const Tensor& b) { return remainder(a, b); }
[[nodiscard]] inline Tensor operator%(const Tensor& a, const Scalar& b) { return remainder(a, b); }
[[nodiscard]] inline Tensor operator%(const Scalar& a, const Tensor& b) {
  return remainder(Tensor::from_number(a), b);
}

inline Tensor operator+=(const Tensor& a, const Tensor& b) { return add_(a, b); }
inline Tensor operator+=(const Tensor& a, const Scalar& b) { return add_(a, b); }
inline Tensor operator-=(const Tensor& a, const Tensor& b) { return sub_(a, b); }
inline Tensor operator-=(const Tensor& a, const Scalar& b) { return sub_(a, b); }
inline Tensor operator*=(const Tensor& a, const Tensor& b) { return mul_(a, b); }
inline Tensor operator*=(const Tensor& a, const Scalar& b) { return mul_(a, b); }
inline Tensor operator/=(const Tensor& a, const Tensor& b) { return div_(a, b); }
inline Tensor operator/=(const Tensor& a, const Scalar& b) { return div_(a, b); }
inline Tensor operator%=(const Tensor& a, const Tensor& b) { return remainder_(a, b); }
inline Tensor operator%=(const Tensor& a, const Scalar& b) { return remainder_(a, b); }

}  // namespace strata

#pragma GCC visibility pop
