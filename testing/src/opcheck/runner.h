#pragma once

#include <vector>

#include "trial.h"

namespace strata::opchecking {

/// A sample, and how much to derive from it. All derivatives are checked if it `is_exhaustive`.
struct Assignment {
  Trial sample;
  /// Whether the checks of modes get its variants, as those of the kernel always do.
  bool varies_modes = true;
  bool resizes = true;
  bool goes_large = true;
};

/// Runs the checks that the options ask for. There must be a sample, and all must have the same
/// operator and options.
[[nodiscard]] OpcheckReport run_checks(const std::vector<Assignment>& assignments);

}  // namespace strata::opchecking
