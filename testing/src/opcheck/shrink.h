#pragma once

#include <string>

#include "sandbox.h"
#include "trial.h"

namespace strata::opchecking {

struct Failure {
  Check check;
  Trial sample;
  /// The sample, or the variant of it that failed.
  Trial trial;
  std::string fault;
  bool is_crash = false;
  /// False if the operator refuses the sample, which is then all that there is to say.
  bool can_shrink = true;
};

/// Looks for a smaller and simpler sample that fails in the same way, and gives it as C++. Empty if
/// an argument cannot be written down.
[[nodiscard]] std::string shrink_to_test(const Failure& failure, Sandbox& sandbox);

}  // namespace strata::opchecking
