#pragma once

#include <strata/graph/graph.h>

namespace strata::detail {

/// Rises whenever a node is added or erased, or is given other operands.
[[nodiscard]] uint64_t edit_count(const Graph& graph);

}  // namespace strata::detail
