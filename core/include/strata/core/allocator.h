#pragma once

#include <cstddef>

namespace strata {

/// Every buffer that Strata allocates for a tensor starts at a multiple of this.
inline constexpr size_t storage_alignment = 64;

/// Buffers above 4 KiB. Smaller ones come from bounded lists that belong to each thread.
struct MemoryStats {
  size_t bytes_in_use = 0;
  /// Freed by tensors and kept for reuse.
  size_t bytes_cached = 0;
};

[[nodiscard]] MemoryStats memory_stats();

/// Bounds the bytes kept for reuse, 1 GiB by default, and returns the previous bound. The buffers
/// freed longest ago go back to the system first. 0 returns them all, and has threads that start
/// afterwards keep no small blocks either.
size_t set_memory_cache_limit(size_t bytes);

namespace detail {

/// Throws OutOfMemoryError. A buffer must be freed with the size that it was asked for with.
[[nodiscard]] void* allocate_buffer(size_t bytes);
void free_buffer(void* buffer, size_t bytes) noexcept;

}  // namespace detail

}  // namespace strata
