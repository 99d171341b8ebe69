#include "pointwise/special_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace strata::cpu {
namespace {

/// Hurwitz's sum of `(q + k)^-s` over k from 0, for a positive `q`. For `s == 1` it diverges, and
/// this gives its finite part, which is minus the digamma function.
double zeta(double s, double q) {
  double total = 0;
  while (q < 12 + std::min(s, 200.0)) {
    total += s == 1 ? 1 / q : std::pow(q, -s);
    ++q;
  }
  // The rest comes from the Euler-Maclaurin formula, with the even Bernoulli numbers.
  constexpr std::array bernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                    5.0 / 66, -691.0 / 2730, 7.0 / 6};
  const double first = std::pow(q, -s);
  total += (s == 1 ? -std::log(q) : std::pow(q, 1 - s) / (s - 1)) + (first / 2);
  double factor = first * s / (2 * q);
  for (double degree = 2; const double number : bernoulli) {
    total += number * factor;
    factor *= (s + degree - 1) * (s + degree) / ((degree + 1) * (degree + 2) * q * q);
    degree += 2;
  }
  return total;
}

}  // namespace

double erfinv(double y) {
  const double size = std::abs(y);
  if (size == 0 || size >= 1) {
    return size == 0 ? y : y * (size == 1 ? INFINITY : NAN);
  }
  // Winitzki's estimate has two or three digits, and each of Halley's steps triples them.
  constexpr double a = 0.147;
  const double log_rest = std::log1p(-size * size);
  const double middle = (2 / (std::numbers::pi * a)) + (log_rest / 2);
  double x = std::sqrt(std::sqrt((middle * middle) - (log_rest / a)) - middle);
  for (int step = 0; step < 3; ++step) {
    const double error = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    x -= error / ((2 * std::numbers::inv_sqrtpi * std::exp(-x * x)) + (x * error));
  }
  return std::copysign(x, y);
}

double polygamma(double order, double x) {
  const double s = order + 1;
  const double sign = std::fmod(s, 2) == 0 ? 1 : -1;
  const double scale = sign * std::tgamma(s);
  if (x > 0 || std::isnan(x)) {
    return scale * zeta(s, x);
  }
  if (x == std::floor(x)) {  // At a pole, PyTorch's values.
    return order > 0 ? scale * INFINITY : x == 0 ? -1 / x : NAN;
  }
  // The terms of the sum that have a negative base are those of another, in reverse.
  return scale *
         (zeta(s, x - std::floor(x)) + (sign * (zeta(s, std::ceil(x) - x) - zeta(s, 1 - x))));
}

}  // namespace strata::cpu
