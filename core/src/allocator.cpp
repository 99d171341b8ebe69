#include <strata/core/allocator.h>
#include <strata/core/detail/lasting_memory.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/detail/primitive_bytes.h>
#include <strata/core/error.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <ctime>
#include <mutex>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "host_storage.h"
#include "slabs.h"

namespace strata {
namespace {

using detail::SmallBuffers;

constinit thread_local int lasting_scopes = 0;

/// Keeps freed buffers, because the system maps large ones afresh each time and the page faults
/// cost more than most kernels. Sizes are rounded up to one of eight steps between powers of two.
///
/// It gives back the buffers that were freed longest ago, for three reasons: the limit, the *size
/// of the job*, which is the most that was in use since the limit was set, and their age.
class BufferCache {
 public:
  void* allocate(size_t bytes) {
    const size_t size = rounded(bytes);
    const std::scoped_lock lock(mutex_);
    Entry* const entry = same_size_[class_of(size)].newest;
    void* buffer =
        lasting_scopes > 0 && detail::may_reuse_memory() ? slabs_.allocate(bytes) : nullptr;
    if (buffer == nullptr) {
      buffer = entry != nullptr ? remove(entry) : grow(detail::may_reuse_memory() ? size : bytes);
    }
    if (buffer != nullptr) {
      stats_.bytes_in_use += size;
      stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
      job_size_ = std::max(job_size_, stats_.bytes_in_use);
      bytes_ever_allocated_ += size;
      drop_old_buffers();
    }
    return buffer;
  }

  void free(void* buffer, size_t bytes) noexcept {
    const size_t size = rounded(bytes);
    const std::scoped_lock lock(mutex_);
    stats_.bytes_in_use -= size;
    if (slabs_.free(buffer, bytes)) {
      return;
    }
    if (size > limit_ || !detail::may_reuse_memory()) {
      to_system(buffer, size);
      return;
    }
    shrink_to(limit_ - size);
    auto* const entry = new (buffer) Entry{
        .size = size, .freed_after_bytes = bytes_ever_allocated_, .freed_at = std::time(nullptr)};
    all_.push(entry);
    same_size_[class_of(size)].push(entry);
    stats_.bytes_cached += size;
  }

  size_t set_limit(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    shrink_to(bytes);
    job_size_ = stats_.bytes_in_use;
    return std::exchange(limit_, bytes);
  }

  void close_slab() noexcept {
    const std::scoped_lock lock(mutex_);
    slabs_.close();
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
    size_t freed_after_bytes;
    std::time_t freed_at;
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

  static bool is_huge(size_t size) { return size >= 2 * huge_page && detail::may_reuse_memory(); }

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

  static void to_system(void* buffer, size_t size) {
    // malloc may keep a freed block, and one of a size that is never asked for again stays
    // resident.
    if (is_huge(size)) {
      madvise(buffer, size, MADV_DONTNEED);
    }
    ::operator delete(buffer, alignment_for(size));
  }

  /// A new buffer. The cache first makes room, so that all buffers together stay in proportion to
  /// the job. They may exceed it, since a loop needs its own buffers for each size that it uses.
  void* grow(size_t size) {
    constexpr size_t slack = size_t{32} << 20;
    const size_t needed = stats_.bytes_in_use + size;
    const size_t job = std::max(job_size_, needed);
    shrink_to(job - needed + (job / 4 * 3) + slack);
    if (void* const buffer = from_system(size)) {
      return buffer;
    }
    shrink_to(0);
    return from_system(size);
  }

  /// A buffer is old once the program has allocated the whole cache many times over without it, or
  /// has done without it for seconds. Either way, mapping it again would cost little in comparison.
  void drop_old_buffers() {
    constexpr size_t turnovers = 32;
    constexpr size_t least_turnover = size_t{16} << 20;
    constexpr std::time_t seconds = 10;
    const std::time_t now = std::time(nullptr);
    const size_t old_after = turnovers * std::max(stats_.bytes_cached, least_turnover);
    while (all_.oldest != nullptr &&
           (bytes_ever_allocated_ - all_.oldest->freed_after_bytes > old_after ||
            now - all_.oldest->freed_at > seconds)) {
      drop_oldest();
    }
  }

  void drop_oldest() {
    const size_t size = all_.oldest->size;
    to_system(remove(all_.oldest), size);
  }

  void* remove(Entry* entry) {
    all_.remove(entry);
    same_size_[class_of(entry->size)].remove(entry);
    stats_.bytes_cached -= entry->size;
    return entry;
  }

  void shrink_to(size_t bytes) {
    while (stats_.bytes_cached > bytes) {
      drop_oldest();
    }
  }

  detail::Mutex mutex_;
  List<&Entry::among_all> all_;
  std::array<List<&Entry::among_same_size>, 64 * steps> same_size_;
  detail::Slabs slabs_;
  MemoryStats stats_;
  size_t job_size_ = 0;
  size_t bytes_ever_allocated_ = 0;
  size_t limit_ = size_t{1} << 30;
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

detail::LastingBuffersScope::LastingBuffersScope() { ++lasting_scopes; }

detail::LastingBuffersScope::~LastingBuffersScope() {
  --lasting_scopes;
  large_buffers().close_slab();
}

void detail::return_freed_pages() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::atomic<size_t>& detail::bytes_in_primitives() {
  static constinit std::atomic<size_t> bytes{0};
  return bytes;
}

MemoryStats memory_stats() {
  MemoryStats stats = large_buffers().stats();
  stats.bytes_in_primitives = detail::bytes_in_primitives();
  return stats;
}

void reset_peak_memory() { large_buffers().reset_peak(); }

size_t set_memory_cache_limit(size_t bytes) {
  detail::threads_keep_blocks = bytes > 0;
  return large_buffers().set_limit(bytes);
}

}  // namespace strata
