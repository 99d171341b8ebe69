#pragma once

#include <strata/core/tensor.h>

#include <cmath>
#include <cstdint>
#include <functional>

namespace strata::nn {

/// The loss at `length` times a direction from where a search starts.
struct LinePoint {
  /// An element of the gradient that is not finite makes the slope so.
  [[nodiscard]] bool is_finite() const { return std::isfinite(loss) && std::isfinite(slope); }

  double length = 0;
  double loss = 0;
  /// The derivative of the loss by the length.
  double slope = 0;
  Tensor gradient = {};
};

struct LineLimits {
  /// How many points it may try after the first.
  int64_t trials;
  /// Lengths that differ by less are not worth telling apart.
  double resolution;
};

/// Looks for a point that meets the strong Wolfe conditions, from `first_length` on. If it reaches
/// a limit first, it gives the best that it has, which may be `start`. The result is finite.
/// `start` has length 0 and a negative slope.
[[nodiscard]] LinePoint strong_wolfe_search(const std::function<LinePoint(double length)>& evaluate,
                                            const LinePoint& start, double first_length,
                                            LineLimits limits);

}  // namespace strata::nn
