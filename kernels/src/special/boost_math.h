#pragma once

// What Strata takes from Boost.Math, whose headers are too slow to include twice. None throws. At
// infinities, at poles and outside their domains they give what PyTorch gives.
namespace strata::cpu::math {

[[nodiscard]] double erfinv(double y);
/// The quantile of the standard normal distribution.
[[nodiscard]] double ndtri(double p);
[[nodiscard]] double digamma(double x);

// The regularised incomplete gamma functions: the lower and the upper.
[[nodiscard]] double gamma_p(double a, double x);
[[nodiscard]] double gamma_q(double a, double x);

// The modified Bessel functions, of order 0 or 1.
[[nodiscard]] double bessel_i(int order, double x);
[[nodiscard]] double bessel_k(int order, double x);

[[nodiscard]] double airy_ai(double x);
[[nodiscard]] double airy_ai_slope(double x);

}  // namespace strata::cpu::math
