#pragma once

#include "json.h"

namespace strata::pt2 {

/// The target of the node with which a call of `torch.vmap` starts.
inline constexpr const char* vmap_start = "torch._functorch.predispatch._vmap_increment_nesting";

/// PyTorch records `torch.vmap` as nodes that open a level, batch tensors and close it again. This
/// gives `graph` with each such region as one `map` that takes all its rows in one batch.
[[nodiscard]] Json fold_vmap_regions(const Json& graph);

}  // namespace strata::pt2
