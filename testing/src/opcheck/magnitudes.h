#pragma once

#include "trial.h"

// How large values are, and how far rounding may move them.
namespace strata::opchecking {

/// The distance from 1 to the next number of a floating dtype.
[[nodiscard]] double epsilon_of(DType dtype);

/// The median magnitude of the finite elements that are not zero, or `otherwise` if there is none.
/// A mask of huge numbers does not move it, as it would a mean.
[[nodiscard]] double typical_magnitude(const Tensor& tensor, double otherwise);

/// The trial's tolerance for `result`, and what another order of a long sum may add to that.
/// Nothing is added for small arguments, nor to a tolerance that was given or recorded.
[[nodiscard]] Tolerance tolerance_with_sums(const Trial& trial, const Tensor& result);

}  // namespace strata::opchecking
