#pragma once

#include <strata/graph/graph.h>

namespace strata::detail {

/// `graph.call(args)` for the graph of a `Subgraph`, whose operands come in whatever layout its
/// operator and that one's rules give them. One that lies otherwise than its example is copied,
/// and copied back if the graph writes to it.
[[nodiscard]] Values call_as_body(const Graph& graph, Arguments args);

}  // namespace strata::detail
