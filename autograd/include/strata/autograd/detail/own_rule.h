#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/mode.h>

// For an operator's own kernels at Autograd and Grad.
namespace strata::detail {

/// How to differentiate one pure call.
struct OwnRule {
  /// Gives the results, in the place of passing the call on. It runs only if they are recorded.
  BoxedFunction compute;
  /// Runs after `compute`, in the place of the operator's rule.
  VjpRule vjp;
};

[[nodiscard]] Values record_on_tape(const Op& op, Arguments args, const OwnRule& rule);

}  // namespace strata::detail
