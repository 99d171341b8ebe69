#include "special/boost_math.h"

#include <boost/math/special_functions/airy.hpp>
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <numbers>

namespace strata::cpu::math {
namespace {

namespace policies = boost::math::policies;

/// Errors give NaN or an infinity, and nothing is promoted to long double, which is slow.
using QuietPolicy = policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>;

/// Beyond this, Boost's series may not converge near the mean, or may take long to.
constexpr double large_gamma_shape = 1e9;

/// The first two terms of Temme's uniform expansion, which for a large shape are all that show.
double large_gamma_tail(double a, double x, bool is_upper) {
  const double mu = (x - a) / a;
  if (std::abs(mu) > 0.5) {
    return (mu < 0) == is_upper ? 1 : 0;
  }
  const double eta = std::copysign(std::sqrt(-2 * boost::math::log1pmx(mu, QuietPolicy())), mu);
  const double z = eta * std::sqrt(a / 2);
  const double rest = std::exp(-z * z) / std::sqrt(2 * std::numbers::pi * a) *
                      ((-1.0 / 3) + (eta / 12) - (2 * eta * eta / 135));
  return is_upper ? (std::erfc(z) / 2) + rest : (std::erfc(-z) / 2) - rest;
}

double gamma_tail(double a, double x, bool is_upper) {
  const double when_below = is_upper ? 1 : 0;
  if (a < 0 || x < 0 || (a == 0 && !std::isgreater(x, 0)) || (std::isinf(a) && std::isinf(x))) {
    return NAN;
  }
  if (a == 0 || std::isinf(x)) {
    return 1 - when_below;
  }
  if (x == 0 || std::isinf(a)) {
    return when_below;
  }
  if (std::isnan(a) || std::isnan(x)) {
    return NAN;
  }
  if (a < 1e-300 && !is_upper) {  // Boost may divide one overflow by another.
    return 1;
  }
  if (a > large_gamma_shape) {
    return large_gamma_tail(a, x, is_upper);
  }
  return is_upper ? boost::math::gamma_q(a, x, QuietPolicy())
                  : boost::math::gamma_p(a, x, QuietPolicy());
}

/// Beyond this the Airy functions underflow.
constexpr double airy_end = 110;
/// Before this no digit of their phase is known.
constexpr double airy_start = -1e200;
/// Nearer to 0 than this, Boost drops the linear term or fails, and Taylor's series is short.
constexpr double airy_near = 1e-3;
constexpr double airy_at_zero = 0.355028053887817239;
constexpr double airy_slope_at_zero = -0.258819403792806798;

}  // namespace

double erfinv(double y) {
  if (y == 0 || std::isnan(y)) {
    return y;
  }
  if (std::abs(y) >= 1) {
    return y * (std::abs(y) == 1 ? INFINITY : NAN);
  }
  return boost::math::erf_inv(y, QuietPolicy());
}

double ndtri(double p) {
  if (p > 0 && p < 1) {
    return 0 - (std::numbers::sqrt2 * boost::math::erfc_inv(2 * p, QuietPolicy()));
  }
  return p == 0 ? -INFINITY : p == 1 ? INFINITY : NAN;
}

double digamma(double x) {
  if (x <= 0 && x == std::floor(x)) {
    return x == 0 ? -1 / x : NAN;
  }
  return std::isfinite(x) ? boost::math::digamma(x, QuietPolicy()) : x;
}

double gamma_p(double a, double x) { return gamma_tail(a, x, false); }
double gamma_q(double a, double x) { return gamma_tail(a, x, true); }

double bessel_i(int order, double x) {
  if (!std::isfinite(x)) {
    return NAN;
  }
  const double size = std::abs(x);
  const double y = size > 720 ? INFINITY : boost::math::cyl_bessel_i(order, size, QuietPolicy());
  return order == 0 ? y : std::copysign(y, x);
}

double bessel_k(int order, double x) {
  if (x > 0) {
    return x > 750 ? 0 : boost::math::cyl_bessel_k(order, x, QuietPolicy());
  }
  return x == 0 ? INFINITY : NAN;
}

double airy_ai(double x) {
  if (!std::isfinite(x) || x < airy_start) {
    return NAN;
  }
  if (std::abs(x) < airy_near) {
    const double cube = x * x * x;
    return (airy_at_zero * (1 + (cube / 6))) + (airy_slope_at_zero * x * (1 + (cube / 12)));
  }
  return x > airy_end ? 0 : boost::math::airy_ai(x, QuietPolicy());
}

double airy_ai_slope(double x) {
  if (!std::isfinite(x) || x < airy_start) {
    return NAN;
  }
  if (std::abs(x) < airy_near) {
    const double cube = x * x * x;
    return (airy_at_zero * x * x * (0.5 + (cube / 30))) + (airy_slope_at_zero * (1 + (cube / 3)));
  }
  return x > airy_end ? 0 : boost::math::airy_ai_prime(x, QuietPolicy());
}

}  // namespace strata::cpu::math
