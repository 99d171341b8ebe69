#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/pointwise_out.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

// The functions of real numbers that statistics needs. They follow the rules in
// <strata/kernels/pointwise.h>: integers and bools give the default float dtype.
namespace strata {

/// `1 - erf(self)`, accurate where that is small.
[[nodiscard]] Tensor erfc(const Tensor& self);
Tensor erfc_(const Tensor& self);

/// The inverse of `erf`: infinite at -1 and 1, and NaN beyond.
[[nodiscard]] Tensor erfinv(const Tensor& self);
Tensor erfinv_(const Tensor& self);

/// The logarithm of the absolute value of the gamma function.
[[nodiscard]] Tensor lgamma(const Tensor& self);
Tensor lgamma_(const Tensor& self);

/// The derivative of `lgamma`.
[[nodiscard]] Tensor digamma(const Tensor& self);
Tensor digamma_(const Tensor& self);

/// Derivative number `n` of `digamma`. Throws ValueError if `n` is negative.
[[nodiscard]] Tensor polygamma(int64_t n, const Tensor& self);

/// `log(exp(self) + exp(other))`, without overflow. Throws TypeError unless one is floating.
[[nodiscard]] Tensor logaddexp(const Tensor& self, const Tensor& other);
/// The same in base 2.
[[nodiscard]] Tensor logaddexp2(const Tensor& self, const Tensor& other);

/// The inverse of `sigmoid`. With `eps`, `self` is first clamped to lie that far within 0 and 1.
[[nodiscard]] Tensor logit(const Tensor& self, std::optional<double> eps = std::nullopt);
Tensor logit_(const Tensor& self, std::optional<double> eps = std::nullopt);

/// `self * log(other)`, but 0 where `self` is, unless `other` is NaN.
[[nodiscard]] Tensor xlogy(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor xlogy(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor xlogy(const Scalar& self, const Tensor& other);
Tensor xlogy_(const Tensor& self, const Tensor& other);
Tensor xlogy_(const Tensor& self, const Scalar& other);

/// `xlogy(self, 1 + other)`, accurate where `other` is near zero.
[[nodiscard]] Tensor special_xlog1py(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor special_xlog1py(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor special_xlog1py(const Scalar& self, const Tensor& other);

/// `-self * log(self)`: 0 at 0, and minus infinity below.
[[nodiscard]] Tensor special_entr(const Tensor& self);

/// The distribution function of the standard normal distribution.
[[nodiscard]] Tensor special_ndtr(const Tensor& self);

/// `sin(pi * self) / (pi * self)`, and 1 at 0.
[[nodiscard]] Tensor sinc(const Tensor& self);
Tensor sinc_(const Tensor& self);

}  // namespace strata

#pragma GCC visibility pop
