#pragma once

#include <strata/dispatch/library.h>

namespace strata::detail {

/// Defines the operators of <strata/modes/low_level.h>.
void register_trace_effects(Library& lib);

}  // namespace strata::detail
