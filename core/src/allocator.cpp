#include <strata/core/allocator.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/error.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <mutex>

#include "thread_cache.h"

namespace strata {
namespace {

using SmallBuffers = detail::ThreadCache<storage_alignment, 4096, storage_alignment>;

/// Keeps freed buffers, because the system maps large ones afresh each time and the page faults
/// cost more than most kernels. Sizes are rounded up to one of eight steps between powers of two.
class BufferCache {
 public:
  void* allocate(size_t bytes) {
    const size_t size = rounded(bytes);
    const std::scoped_lock lock(mutex_);
    void* buffer = nullptr;
    if (Entry* const entry = same_size_[class_of(size)].newest) {
      buffer = remove(entry);
    } else if (buffer = from_system(size); buffer == nullptr) {
      shrink_to(0);
      buffer = from_system(size);
    }
    stats_.bytes_in_use += buffer != nullptr ? size : 0;
    stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
    return buffer;
  }

  void free(void* buffer, size_t bytes) noexcept {
    const size_t size = rounded(bytes);
    const std::scoped_lock lock(mutex_);
    stats_.bytes_in_use -= size;
    if (size > limit_) {
      ::operator delete(buffer, alignment_for(size));
      return;
    }
    shrink_to(limit_ - size);
    auto* const entry = new (buffer) Entry{.size = size};
    all_.push(entry);
    same_size_[class_of(size)].push(entry);
    stats_.bytes_cached += size;
  }

  size_t set_limit(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    shrink_to(bytes);
    return std::exchange(limit_, bytes);
  }

  MemoryStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    stats_.peak_bytes_in_use = stats_.bytes_in_use;
  }

 private:
  struct Entry;

  struct Links {
    Entry* newer = nullptr;
    Entry* older = nullptr;
  };

  /// Lives in the freed buffer itself, so that freeing never allocates.
  struct Entry {
    size_t size;
    Links among_all{};
    Links among_same_size{};
  };

  template <Links Entry::* links>
  struct List {
    void push(Entry* entry) {
      (entry->*links).older = newest;
      (newest != nullptr ? (newest->*links).newer : oldest) = entry;
      newest = entry;
    }

    void remove(Entry* entry) {
      const auto [newer, older] = entry->*links;
      (newer != nullptr ? (newer->*links).older : newest) = older;
      (older != nullptr ? (older->*links).newer : oldest) = newer;
    }

    Entry* newest = nullptr;
    Entry* oldest = nullptr;
  };

  static constexpr size_t steps = 8;
  static constexpr size_t huge_page = size_t{2} << 20;

  static size_t rounded(size_t bytes) {
    const size_t step = std::bit_floor(bytes) / steps;
    return (bytes + step - 1) & ~(step - 1);
  }

  static size_t class_of(size_t size) {
    const auto exponent = static_cast<size_t>(std::bit_width(size) - 1);
    return (exponent * steps) + ((size >> (exponent - 3)) % steps);
  }

  static bool is_huge(size_t size) { return size >= 2 * huge_page; }

  static std::align_val_t alignment_for(size_t size) {
    return std::align_val_t{is_huge(size) ? huge_page : storage_alignment};
  }

  static void* from_system(size_t size) {
    void* const buffer = ::operator new(size, alignment_for(size), std::nothrow);
#ifdef MADV_HUGEPAGE
    if (buffer != nullptr && is_huge(size)) {
      madvise(buffer, size, MADV_HUGEPAGE);  // Only a hint, so a refusal does not matter.
    }
#endif
    return buffer;
  }

  void* remove(Entry* entry) {
    all_.remove(entry);
    same_size_[class_of(entry->size)].remove(entry);
    stats_.bytes_cached -= entry->size;
    return entry;
  }

  void shrink_to(size_t bytes) {
    while (stats_.bytes_cached > bytes) {
      const std::align_val_t alignment = alignment_for(all_.oldest->size);
      ::operator delete(remove(all_.oldest), alignment);
    }
  }

  detail::Mutex mutex_;
  List<&Entry::among_all> all_;
  std::array<List<&Entry::among_same_size>, 64 * steps> same_size_;
  MemoryStats stats_;
  size_t limit_ = detail::may_reuse_memory ? size_t{1} << 30 : 0;
};

BufferCache& large_buffers() {
  static BufferCache& cache = *new BufferCache;  // Never destroyed: static tensors outlive it.
  return cache;
}

bool is_small(size_t bytes) { return bytes - 1 < SmallBuffers::largest; }

// Out of line, so that small buffers do not pay for saving registers.

[[gnu::noinline]] void* allocate_slowly(size_t bytes) {
  if (bytes == 0) {
    return nullptr;
  }
  void* buffer = nullptr;
  if (is_small(bytes)) {
    buffer = SmallBuffers::allocate(bytes);
  } else if (bytes <= PTRDIFF_MAX / 2) {
    buffer = large_buffers().allocate(bytes);
  }
  if (buffer == nullptr) {
    throw OutOfMemoryError("cannot allocate {} bytes; tensors already hold {}", bytes,
                           memory_stats().bytes_in_use);
  }
  return buffer;
}

[[gnu::noinline]] void free_large(void* buffer, size_t bytes) noexcept {
  large_buffers().free(buffer, bytes);
}

}  // namespace

void* detail::allocate_buffer(size_t bytes) {
  void* const buffer = is_small(bytes) ? SmallBuffers::reuse(bytes) : nullptr;
  return buffer != nullptr ? buffer : allocate_slowly(bytes);
}

void detail::free_buffer(void* buffer, size_t bytes) noexcept {
  if (is_small(bytes)) [[likely]] {
    SmallBuffers::free(buffer, bytes);
  } else if (bytes > 0) {
    free_large(buffer, bytes);
  }
}

MemoryStats memory_stats() { return large_buffers().stats(); }

void reset_peak_memory() { large_buffers().reset_peak(); }

size_t set_memory_cache_limit(size_t bytes) {
  detail::threads_keep_blocks = detail::may_reuse_memory && bytes > 0;
  return large_buffers().set_limit(bytes);
}

}  // namespace strata
