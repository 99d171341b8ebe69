#pragma once

#include <memory>

#include "runner.h"

namespace strata::tools {

/// Makes each call under `jvp`, and holds the tangents against the recorded gradients.
[[nodiscard]] std::unique_ptr<Runner> make_jvp_runner();

}  // namespace strata::tools
