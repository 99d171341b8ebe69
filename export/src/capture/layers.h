#pragma once

#include <strata/dispatch/op.h>

namespace strata::detail {

/// Whether readers and executors of a graph would rather see this call of a composite whole.
[[nodiscard]] bool is_layer(const Op& op, Arguments args);

}  // namespace strata::detail
