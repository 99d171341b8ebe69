#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

// The functions of real numbers that statistics needs. They follow the rules in
// <strata/kernels/pointwise.h>: integers and bools give the default float dtype.
namespace strata {

/// `1 - erf(self)`, accurate where that is small.
[[nodiscard]] Tensor erfc(const Tensor& self);

/// The inverse of `erf`: infinite at -1 and 1, and NaN beyond.
[[nodiscard]] Tensor erfinv(const Tensor& self);

/// The logarithm of the absolute value of the gamma function.
[[nodiscard]] Tensor lgamma(const Tensor& self);

/// The derivative of `lgamma`.
[[nodiscard]] Tensor digamma(const Tensor& self);

/// Derivative number `n` of `digamma`. Throws ValueError if `n` is negative.
[[nodiscard]] Tensor polygamma(int64_t n, const Tensor& self);

/// `log(exp(self) + exp(other))`, without overflow. Throws TypeError unless one is floating.
[[nodiscard]] Tensor logaddexp(const Tensor& self, const Tensor& other);

/// The inverse of `sigmoid`. With `eps`, `self` is first clamped to lie that far within 0 and 1.
[[nodiscard]] Tensor logit(const Tensor& self, std::optional<double> eps = std::nullopt);

/// `self * log(other)`, but 0 where `self` is, unless `other` is NaN.
[[nodiscard]] Tensor xlogy(const Tensor& self, const Tensor& other);

}  // namespace strata

#pragma GCC visibility pop
