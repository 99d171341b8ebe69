#pragma once

#include <strata/dispatch/mode.h>

#pragma GCC visibility push(default)

namespace strata::detail {

/// A PreAutograd mode with which Strata steers a capture. It changes no result, so it is no reason
/// to run a body as plain code, or to capture a subgraph again.
class OwnMode : public Mode {
 protected:
  OwnMode() : Mode(Key::pre_autograd) {}
};

}  // namespace strata::detail

#pragma GCC visibility pop
