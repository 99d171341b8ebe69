#pragma once

#include <functional>
#include <string_view>

#include "rewrite/edits.h"

namespace strata::rewriting {

/// The port that `holder` gives to each input of its `body` for which that is known, and the same
/// on every run of the body.
[[nodiscard]] std::unordered_map<const Node*, Port> shared_operands(const Node& holder,
                                                                    const Graph& body);

/// Has `rewrite` edit a copy of each subgraph of `edits.graph`, since other graphs may share it.
/// It is given the node that holds the subgraph, and says whether it changed anything. The tensors
/// that it brings in become operands of that node.
///
/// Throws a GraphError that names the `caller` if an operator refuses its new function.
void rewrite_bodies(GraphEdits& edits, std::string_view caller,
                    const std::function<bool(Graph&, const Node&)>& rewrite);

}  // namespace strata::rewriting
