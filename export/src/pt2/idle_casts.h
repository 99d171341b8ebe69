#pragma once

#include <strata/graph/graph.h>

namespace strata::pt2 {

/// A cast to a tensor's own dtype gives back that tensor, so PyTorch records each later use of the
/// tensor as a use of the cast. This keeps those from going wrong in dtypes where it makes a copy.
void distrust_idle_casts(const Graph& graph);

}  // namespace strata::pt2
