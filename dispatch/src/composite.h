#pragma once

#include <strata/dispatch/detail/table.h>

namespace strata::detail {

/// What runs at Composite for a composite that also has a kernel or a rule. For each call it
/// chooses between those and the decomposition.
[[nodiscard]] const Kernel& composite_chooser();

}  // namespace strata::detail
