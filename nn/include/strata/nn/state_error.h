#pragma once

#include <strata/core/error.h>

#pragma GCC visibility push(default)

namespace strata::nn {

/// Saved state does not fit an optimiser, a schedule, a loader or a checkpoint. The message lists
/// every fault, and nothing has been changed.
class StateError : public Error {
 public:
  using Error::Error;
};

}  // namespace strata::nn

#pragma GCC visibility pop
