#pragma once

#include <strata/kernels/pointwise.h>

#include <span>

namespace strata {

/// The sum of `coefficients[k] * t^k`, for two coefficients or more.
[[nodiscard]] inline Tensor power_series(const Tensor& t, std::span<const double> coefficients) {
  Tensor total = t * coefficients.back();
  for (size_t k = coefficients.size() - 2; k > 0; --k) {
    total = t * (total + coefficients[k]);
  }
  return total + coefficients[0];
}

}  // namespace strata
