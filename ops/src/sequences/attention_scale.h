#pragma once

#include <strata/core/tensor.h>

#include <algorithm>
#include <cmath>

namespace strata {

/// What keeps the variance of attention's scores that of the features.
[[nodiscard]] inline double default_scale(const Tensor& query) {
  return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(-1), 1)));
}

}  // namespace strata
