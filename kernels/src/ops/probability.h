#pragma once

#include <strata/core/error.h>

#include <cmath>
#include <string_view>

namespace strata {

inline void require_probability(double p, std::string_view name) {
  if (std::isnan(p) || p < 0 || p > 1) {
    throw ValueError("argument '{}' is {}, but must lie between 0 and 1", name, p);
  }
}

}  // namespace strata
