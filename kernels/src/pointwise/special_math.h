#pragma once

// Special functions that both the C library and Boost.Math lack.
namespace strata::cpu {

/// Hurwitz's sum of `(q + k)^-s` over k from 0.
[[nodiscard]] double hurwitz_zeta(double s, double q);
/// Its derivative by `s`.
[[nodiscard]] double hurwitz_zeta_slope(double s, double q);

/// `order` is a whole number from 0 on. It is a multiple of `hurwitz_zeta`.
[[nodiscard]] double polygamma(double order, double x);

/// `exp(x * x) * erfc(x)`.
[[nodiscard]] double erfcx(double x);

/// The logarithm of the distribution function of the standard normal distribution.
[[nodiscard]] double log_ndtr(double x);

// The modified Bessel functions of order 0 or 1, times `exp(-|x|)` and `exp(x)`.
[[nodiscard]] double scaled_bessel_i(int order, double x);
[[nodiscard]] double scaled_bessel_k(int order, double x);

/// How fast the quantile `x` of the gamma distribution moves with the shape `a`.
[[nodiscard]] double gamma_quantile_slope(double a, double x);

}  // namespace strata::cpu
