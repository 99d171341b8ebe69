#pragma once

#include <strata/graph/subgraph.h>

#include <optional>
#include <span>
#include <vector>

namespace strata::detail {

/// For each result of `body`, whether it depends on any of `inputs`. Gives nothing if a call that
/// is not pointwise depends on them.
[[nodiscard]] std::optional<std::vector<bool>> pointwise_reach(const Subgraph& body,
                                                               std::span<Node* const> inputs);

}  // namespace strata::detail
