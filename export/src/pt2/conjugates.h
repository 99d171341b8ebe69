#pragma once

#include <strata/graph/graph.h>

// PyTorch's conjugate is a marked view, and Strata's is a new tensor.
namespace strata::pt2 {

[[nodiscard]] bool is_lazy_conjugation(Node& node);

/// Throws IoError if a write could tell the two apart.
void refuse_lazy_writes(const Graph& graph);

}  // namespace strata::pt2
