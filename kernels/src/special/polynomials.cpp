// Orthogonal polynomials and their derivatives, by their recurrences.
#include <strata/ops/detail/polynomial_families.h>

#include <array>
#include <cmath>

#include "pointwise/kernel.h"
#include "special/registration.h"
#include "special/scalar_loop.h"

namespace strata::cpu {
namespace {

using detail::Polynomial;

/// `p[k + 1] = ((slope * x + offset) * p[k] - memory * p[k - 1]) / divisor`, from `p[0] = 1`.
struct RecurrenceStep {
  double slope;
  double offset = 0;
  double memory = 1;
  double divisor = 1;
};

RecurrenceStep recurrence_step(Polynomial polynomial, double k) {
  constexpr int max_degree = 1'000'000;
  if (k == max_degree) {
    throw ValueError("argument 'n' is over {}, the most steps that the recurrence takes",
                     max_degree);
  }
  const double if_first = k == 0 ? 1 : 0;
  switch (polynomial) {
    case Polynomial::chebyshev_t: return {2 - if_first};
    case Polynomial::chebyshev_u: return {2};
    case Polynomial::chebyshev_v: return {2, -if_first};
    case Polynomial::chebyshev_w: return {2, if_first};
    case Polynomial::hermite_h: return {2, 0, 2 * k};
    case Polynomial::hermite_he: return {1, 0, k};
    case Polynomial::laguerre: return {-1, (2 * k) + 1, k, k + 1};
    default: return {(2 * k) + 1, 0, k, k + 1};
  }
}

/// A Chebyshev polynomial within [-1, 1], in a time that does not depend on its degree.
double chebyshev_by_angle(Polynomial polynomial, double x, double n) {
  if (x < 0) {  // A small angle keeps its digits. The third and fourth kinds mirror each other.
    const Polynomial mirror = polynomial == Polynomial::chebyshev_v   ? Polynomial::chebyshev_w
                              : polynomial == Polynomial::chebyshev_w ? Polynomial::chebyshev_v
                                                                      : polynomial;
    return (std::fmod(n, 2) == 0 ? 1 : -1) * chebyshev_by_angle(mirror, -x, n);
  }
  const double angle = std::acos(x);
  switch (polynomial) {
    case Polynomial::chebyshev_t: return std::cos(n * angle);
    case Polynomial::chebyshev_u:
      return x == 1 ? n + 1 : std::sin((n + 1) * angle) / std::sin(angle);
    case Polynomial::chebyshev_v: return std::cos((n + 0.5) * angle) / std::cos(angle / 2);
    default: return x == 1 ? (2 * n) + 1 : std::sin((n + 0.5) * angle) / std::sin(angle / 2);
  }
}

double polynomial_value(Polynomial polynomial, double x, int64_t degree) {
  if (polynomial <= Polynomial::chebyshev_w && degree > 32 && std::abs(x) <= 1) {
    return chebyshev_by_angle(polynomial, x, static_cast<double>(degree));
  }
  double before = 0;
  double value = 1;
  for (int64_t k = 0; k < degree && !std::isnan(value); ++k) {
    const RecurrenceStep step = recurrence_step(polynomial, static_cast<double>(k));
    const double next = (((step.slope * x) + step.offset) * value) - (step.memory * before);
    before = value;
    value = next / step.divisor;
  }
  return value;
}

/// Differentiating the recurrence gives one for each derivative, in terms of the one below.
double polynomial_slope(Polynomial polynomial, double x, int64_t degree, int order) {
  std::array<double, detail::max_derivative + 1> before{};
  std::array<double, detail::max_derivative + 1> values{1};
  for (int64_t k = 0; k < degree && !std::isnan(values[order]); ++k) {
    const RecurrenceStep step = recurrence_step(polynomial, static_cast<double>(k));
    for (int m = order; m >= 0; --m) {
      const double lower = m > 0 ? m * step.slope * values[m - 1] : 0;
      const double next =
          (((step.slope * x) + step.offset) * values[m]) + lower - (step.memory * before[m]);
      before[m] = values[m];
      values[m] = next / step.divisor;
    }
  }
  return values[order];
}

void polynomial_loop(const Block& block) {
  const detail::PolynomialFamily family = detail::polynomial_family(block.option);
  const int order = static_cast<int>(block.compute_dtype == DType::float64
                                         ? *static_cast<const double*>(block.in[2])
                                         : *static_cast<const float*>(block.in[2]));
  map_in_double(block, [&](double x, double n) {
    if (std::isnan(n) || n <= -1 || n >= 0x1p63) {  // As in PyTorch.
      return 0.0;
    }
    const auto degree = static_cast<int64_t>(n);
    const double point = family.is_shifted ? (2 * x) - 1 : x;
    if (order == 0) {
      return polynomial_value(family.polynomial, point, degree);
    }
    return std::ldexp(polynomial_slope(family.polynomial, point, degree, order),
                      family.is_shifted ? order : 0);
  });
}

}  // namespace

void register_polynomial_loop(Library& lib) {
  register_loop(lib, "strata::orthogonal_polynomial", polynomial_loop);
}

}  // namespace strata::cpu
