#pragma once

#include <strata/core/tensor.h>

namespace strata {

/// Whether `result` is known to wrap host memory that its kernel no longer owns: a local array, or
/// a tensor or a heap block that has just been freed. `frame` is that of the kernel's caller. Ask
/// before anything else allocates.
[[nodiscard]] bool wraps_freed_memory(const Tensor& result, const void* frame);

}  // namespace strata
