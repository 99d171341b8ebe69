#pragma once

#include <strata/core/tensor.h>

// Copies of a call's arguments, each over a CPU storage of its own. No mode sees them being made.
namespace strata {

/// The same geometry over a copy of the whole storage.
[[nodiscard]] Tensor snapshot_whole(const Tensor& tensor);

/// The same elements over a storage that holds little else. Operators treat it as they do `tensor`:
/// its dimensions lie in the same order, and are expanded, adjacent or apart where the original's
/// are.
[[nodiscard]] Tensor snapshot_packed(const Tensor& tensor);

}  // namespace strata
