#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor.h>

#include <cmath>
#include <string_view>

namespace strata {

inline void require_probability(double p, std::string_view name) {
  if (std::isnan(p) || p < 0 || p > 1) {
    throw ValueError("argument '{}' is {}, but must lie between 0 and 1", name, p);
  }
}

/// A copy of the argument `name` through which no gradient flows. Throws ValueError unless its
/// elements lie within the bounds. Since the check is an operator, it needs no data while tracing,
/// and is made whenever the graph runs.
[[nodiscard]] Tensor checked(const Tensor& x, std::string_view name, double low, double high);

}  // namespace strata
