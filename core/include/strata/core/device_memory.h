#pragma once

#include <strata/core/allocator.h>
#include <strata/core/stream.h>
#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

namespace strata {

/// Says that work on `stream` uses the memory of `tensor`, which another stream allocated. Once it
/// is freed, it is not reused until the work that `stream` has by then is done. For a transform's
/// tensor that goes for all the memory behind it. Throws ValueError for another wrapper on a
/// device.
void record_stream(const Tensor& tensor, Stream stream);

/// Of the allocator of `device`. For CPU they are `memory_stats()` and `reset_peak_memory()`.
[[nodiscard]] MemoryStats memory_stats(Device device);
void reset_peak_memory(Device device);

/// Waits for `device`, and gives its driver back the device memory and the pinned memory that no
/// tensor uses. It does nothing for CPU, which has `set_memory_cache_limit`.
void empty_cache(Device device);

/// Whether `tensor` lies in page-locked host memory, from and to which a copy need not block.
[[nodiscard]] bool is_pinned(const Tensor& tensor);

/// `Tensor::allocate` in memory that the backend of `device` has pinned. If that has no runtime, it
/// is ordinary host memory.
[[nodiscard]] Tensor allocate_pinned(const TensorSpec& spec, Device device);

}  // namespace strata

#pragma GCC visibility pop
