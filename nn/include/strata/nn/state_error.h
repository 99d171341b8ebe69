#pragma once

#include <strata/core/error.h>

namespace strata::nn {

/// Saved state does not fit an optimiser, a schedule, a loader or a checkpoint. The message lists
/// every fault, and nothing has been changed.
class StateError : public Error {
 public:
  using Error::Error;
};

}  // namespace strata::nn
