#pragma once

#include <strata/graph/subgraph.h>

#include <optional>

namespace strata::detail {

/// The function of a `higher_order::custom_call` node, if it can stand for the node: its rule is a
/// loop over the examples, or is for a derivative that cannot reach the node.
[[nodiscard]] std::optional<Subgraph> body_without_rule(const Node& node, bool may_have_grad);

}  // namespace strata::detail
