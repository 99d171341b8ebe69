#pragma once

#include <strata/graph/detail/aliases.h>

#include "lower/lowering.h"

// Views that show memory as another dtype. The steps take each buffer to have one, so such a view
// is a copy where nobody could tell, and otherwise a boxed call.
namespace strata::planning {

[[nodiscard]] bool is_reinterpretation(const Node& node);

/// False, with nothing emitted, if a copy would not do.
[[nodiscard]] bool lower_as_copy(Lowering& to, const Graph& graph, const detail::Aliases& aliases,
                                 const Node& node);

}  // namespace strata::planning
