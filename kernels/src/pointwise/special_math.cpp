#include "pointwise/special_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "special/boost_math.h"

namespace strata::cpu {
namespace {

/// A term that is this much smaller than its sum no longer shows.
constexpr double negligible_term = 0x1p-54;

/// The even Bernoulli numbers, for the Euler-Maclaurin formula.
constexpr std::array even_bernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6};

/// The sum for a positive `q`, or its derivative by `s`. That weights each term by its own
/// logarithmic derivative.
double positive_zeta(double s, double q, bool differentiates = false) {
  const auto weight = [&](double rate) { return differentiates ? rate - std::log(q) : 1; };
  double total = 0;
  while (q < 12 + std::min(s, 200.0)) {
    total += std::pow(q, -s) * weight(0);
    ++q;
  }
  // The rest comes from the Euler-Maclaurin formula.
  const double first = std::pow(q, -s);
  total += (std::pow(q, 1 - s) / (s - 1) * weight(1 / (1 - s))) + (first / 2 * weight(0));
  if (first == 0) {
    return total;
  }
  double factor = first * s / (2 * q);
  double rate = 1 / s;
  for (double degree = 2; const double number : even_bernoulli) {
    total += number * factor * weight(rate);
    factor *= (s + degree - 1) * (s + degree) / ((degree + 1) * (degree + 2) * q * q);
    rate += (1 / (s + degree - 1)) + (1 / (s + degree));
    degree += 2;
  }
  return total;
}

/// From here on, asymptotic series reach every digit within twenty terms.
constexpr double asymptotic_from = 25;

/// Hankel's expansion in powers of `1 / x`. That of I is that of K at `-x`.
double hankel_series(int order, double x) {
  double total = 1;
  double term = 1;
  for (int k = 1; std::abs(term) > negligible_term; ++k) {
    term *= ((4 * order) - ((2 * k - 1) * (2 * k - 1))) / (8.0 * k) / x;
    total += term;
  }
  return total;
}

// The slope of a gamma quantile is the derivative of the upper tail by the shape, over the density.
// Each of these differentiates the expansion of the tails that converges in its region.

double quantile_slope_by_series(double a, double x) {
  const double logarithm = std::log(x) - math::digamma(a + 1);
  double total = 1;
  double weighted = 0;
  double harmonic = 0;
  double term = 1;
  for (int k = 1; term > negligible_term * total; ++k) {
    term *= x / (a + k);
    harmonic += 1 / (a + k);
    total += term;
    weighted += term * harmonic;
  }
  return x / a * (weighted - (total * logarithm));
}

/// By Lentz's method, which also follows the logarithmic derivatives of its two ratios.
double quantile_slope_by_fraction(double a, double x) {
  double b = x + 1 - a;
  double d = 1 / b;
  double d_rate = d;
  double c = INFINITY;
  double c_rate = 0;
  double fraction = d;
  double rate = d_rate;
  for (int k = 1; k < 10000; ++k) {
    const double numerator = k * (a - k);
    b += 2;
    const double next_d = 1 / (b + (numerator * d));
    d_rate = next_d * (1 - (d * (k + (numerator * d_rate))));
    d = next_d;
    const double next_c = b + (numerator / c);
    c_rate = (((k - (numerator * c_rate)) / c) - 1) / next_c;
    c = next_c;
    fraction *= c * d;
    rate += c_rate + d_rate;
    if (std::abs((c * d) - 1) + std::abs(c_rate + d_rate) < 8 * negligible_term) {
      break;
    }
  }
  return x * fraction * (std::log(x) - math::digamma(a) + rate);
}

/// From Temme's uniform expansion, with an error of the order of `1 / a^2`.
double quantile_slope_for_large_shape(double a, double x) {
  const double ratio = x / a;
  const double mu = (x - a) / a;
  if (std::abs(mu) < 1e-3) {
    return ratio * ((mu == 0 ? 1 : std::log1p(mu) / mu) + ((2 - mu) / (12 * a)));
  }
  const double first = (std::log(x) - std::log(a)) / mu;
  return ratio * (first - ((0.5 - ((1 - first) * ratio / mu)) / mu / a));
}

}  // namespace

double hurwitz_zeta(double s, double q) {
  if (s <= 1) {
    return s == 1 ? INFINITY : NAN;
  }
  if (q <= 0 && q == std::floor(q)) {
    return INFINITY;
  }
  if (std::isinf(q) || (std::isinf(s) && q > 1)) {
    return NAN;  // As in PyTorch.
  }
  if (q > 0 || std::isnan(q)) {
    return positive_zeta(s, q);
  }
  if (s != std::floor(s)) {
    return NAN;
  }
  // The terms of the sum that have a negative base are those of another, in reverse.
  const double sign = std::fmod(s, 2) == 1 ? -1 : 1;
  return positive_zeta(s, q - std::floor(q)) +
         (sign * (positive_zeta(s, std::ceil(q) - q) - positive_zeta(s, 1 - q)));
}

double hurwitz_zeta_slope(double s, double q) {
  return s > 1 && q > 0 ? positive_zeta(s, q, true) : NAN;
}

double polygamma(double order, double x) {
  if (order == 0) {
    return math::digamma(x);
  }
  if (order == 1 && std::isinf(x)) {
    return x > 0 ? 0 : NAN;
  }
  return (std::fmod(order, 2) == 1 ? 1 : -1) * std::tgamma(order + 1) * hurwitz_zeta(order + 1, x);
}

double erfcx(double x) {
  if (x > asymptotic_from) {
    double total = 1;
    double term = 1;
    for (int k = 1; std::abs(term) > negligible_term; ++k) {
      term *= (0.5 - k) / x / x;
      total += term;
    }
    return total * std::numbers::inv_sqrtpi / x;
  }
  if (x < -27) {
    return INFINITY;
  }
  // The exponential would magnify what the square loses to rounding.
  const double square = x * x;
  return std::exp(square) * (std::erfc(x) * (1 + std::fma(x, x, -square)));
}

double log_ndtr(double x) {
  const double t = x / std::numbers::sqrt2;
  return x < -1 ? std::log(erfcx(-t) / 2) - (x / 2 * x) : std::log1p(-std::erfc(t) / 2);
}

double scaled_bessel_i(int order, double x) {
  const double size = std::abs(x);
  if (size > asymptotic_from) {
    const double y = hankel_series(order, -size) * std::numbers::inv_sqrtpi / std::numbers::sqrt2 /
                     std::sqrt(size);
    return order == 0 ? y : std::copysign(y, x);
  }
  return math::bessel_i(order, x) * std::exp(-size);
}

double scaled_bessel_k(int order, double x) {
  return x > asymptotic_from
             ? hankel_series(order, x) * std::sqrt(std::numbers::pi / 2) / std::sqrt(x)
             : math::bessel_k(order, x) * std::exp(x);
}

double gamma_quantile_slope(double a, double x) {
  if (x == 0) {
    return 0;
  }
  if (a < 0 || x < 0 || !std::isfinite(a) || !std::isfinite(x)) {
    return NAN;
  }
  if (a > 1e5) {  // The others take steps in proportion to its root.
    return quantile_slope_for_large_shape(a, x);
  }
  return x < a + 1 ? quantile_slope_by_series(a, x) : quantile_slope_by_fraction(a, x);
}

}  // namespace strata::cpu
