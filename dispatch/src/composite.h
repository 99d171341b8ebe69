#pragma once

#include <strata/dispatch/detail/table.h>

namespace strata::detail {

/// What runs at Composite for a composite that also has a kernel or a rule. For each call it
/// chooses between those and the decomposition.
[[nodiscard]] const Kernel& composite_chooser();

/// Runs a kernel for Composite. A trace gets only the parts, so this tells it what `Autocast` would
/// have made of the whole.
[[nodiscard]] Values decompose_for_trace(const Kernel& decomposition, const Op& op, Arguments args);

}  // namespace strata::detail
