#pragma once

#include <strata/core/error.h>

#include <array>
#include <cstdint>
#include <string_view>

// What the argument `family` of `strata::orthogonal_polynomial` can name.
namespace strata::detail {

enum class Polynomial : uint8_t {
  chebyshev_t,
  chebyshev_u,
  chebyshev_v,
  chebyshev_w,
  hermite_h,
  hermite_he,
  laguerre,
  legendre,
};

struct PolynomialFamily {
  std::string_view name;
  Polynomial polynomial;
  /// Whether it is taken at `2 * x - 1`.
  bool is_shifted = false;
};

inline constexpr auto polynomial_families = std::to_array<PolynomialFamily>({
    {"chebyshev_polynomial_t", Polynomial::chebyshev_t},
    {"chebyshev_polynomial_u", Polynomial::chebyshev_u},
    {"chebyshev_polynomial_v", Polynomial::chebyshev_v},
    {"chebyshev_polynomial_w", Polynomial::chebyshev_w},
    {"shifted_chebyshev_polynomial_t", Polynomial::chebyshev_t, true},
    {"shifted_chebyshev_polynomial_u", Polynomial::chebyshev_u, true},
    {"shifted_chebyshev_polynomial_v", Polynomial::chebyshev_v, true},
    {"shifted_chebyshev_polynomial_w", Polynomial::chebyshev_w, true},
    {"hermite_polynomial_h", Polynomial::hermite_h},
    {"hermite_polynomial_he", Polynomial::hermite_he},
    {"laguerre_polynomial_l", Polynomial::laguerre},
    {"legendre_polynomial_p", Polynomial::legendre},
});

/// The highest derivative that the operator gives.
inline constexpr int64_t max_derivative = 15;

[[nodiscard]] inline PolynomialFamily polynomial_family(std::string_view name) {
  for (const PolynomialFamily& family : polynomial_families) {
    if (family.name == name) {
      return family;
    }
  }
  throw ValueError("argument 'family' is '{}', but must name polynomials, as '{}' does", name,
                   polynomial_families[0].name);
}

}  // namespace strata::detail
