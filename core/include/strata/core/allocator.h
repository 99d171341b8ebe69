#pragma once

#include <cstddef>

#pragma GCC visibility push(default)

namespace strata {

/// Every buffer that Strata allocates for a tensor starts at a multiple of this.
inline constexpr size_t storage_alignment = 64;

/// It counts buffers above 4 KiB. Smaller ones come from bounded lists that belong to each thread.
struct MemoryStats {
  /// Held by tensors, and by kernels for their scratch space and packed weights.
  size_t bytes_in_use = 0;
  /// Freed by tensors and kept for reuse.
  size_t bytes_cached = 0;
  /// The most that `bytes_in_use` has been since the start, or since `reset_peak_memory`.
  size_t peak_bytes_in_use = 0;
  /// Code and tables that oneDNN generated for the shapes of recent calls. It is an estimate.
  size_t bytes_in_primitives = 0;
};

[[nodiscard]] MemoryStats memory_stats();

/// Lowers `peak_bytes_in_use` to the bytes that are in use now.
void reset_peak_memory();

/// Bounds `bytes_cached`, by 1 GiB at first, and returns the previous bound. Below it, the cache
/// follows the size of the job, and buffers that are not reused go back to the system. 0 returns
/// them all, and has threads that start afterwards keep no small blocks either. Nothing is kept
/// under AddressSanitizer or Valgrind's memcheck, whatever the bound.
size_t set_memory_cache_limit(size_t bytes);

namespace detail {

/// Throws OutOfMemoryError. A buffer must be freed with the size that it was asked for with.
[[nodiscard]] void* allocate_buffer(size_t bytes);
void free_buffer(void* buffer, size_t bytes) noexcept;

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
