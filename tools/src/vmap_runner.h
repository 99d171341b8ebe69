#pragma once

#include <memory>

#include "runner.h"

namespace strata::tools {

/// Makes each call under `vmap`, batched in several ways, and compares with a loop.
[[nodiscard]] std::unique_ptr<Runner> make_vmap_runner();

}  // namespace strata::tools
