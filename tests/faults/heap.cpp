#include "heap.h"

#include <malloc.h>
#include <strata/core/allocator.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <new>

namespace strata::heap {
namespace {

constinit std::atomic<int64_t> live_blocks{0};
constinit std::atomic<int64_t> live_bytes{0};
constinit std::atomic<int64_t> attempts_ever{0};
// The attempts from the first of these up to the second fail.
constinit std::atomic<int64_t> failing_from{INT64_MAX};
constinit std::atomic<int64_t> failing_until{INT64_MAX};
constinit std::atomic<size_t> largest_block{SIZE_MAX};

int64_t footprint(void* block) {
  return static_cast<int64_t>(malloc_usable_size(block) + sizeof(void*));
}

void* try_take(size_t bytes, std::align_val_t alignment = {}) noexcept {
  const int64_t attempt = attempts_ever++;
  void* block = nullptr;
  if (bytes > largest_block || (attempt >= failing_from && attempt < failing_until) ||
      posix_memalign(&block, std::max(static_cast<size_t>(alignment), alignof(std::max_align_t)),
                     bytes) != 0) {
    return nullptr;
  }
  ++live_blocks;
  live_bytes += footprint(block);
  return block;
}

void* take(size_t bytes, std::align_val_t alignment = {}) {
  void* const block = try_take(bytes, alignment);
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  return block;
}

void give_back(void* block) noexcept {
  if (block != nullptr) {
    --live_blocks;
    live_bytes -= footprint(block);
    std::free(block);
  }
}

}  // namespace

Usage in_use() { return {live_blocks, live_bytes}; }

Failure::Failure(int64_t index, Shortage shortage) : first_(attempts_ever) {
  failing_until = shortage == Shortage::lasts ? INT64_MAX : first_ + index + 1;
  failing_from = first_ + index;
}

Failure::~Failure() { failing_from = INT64_MAX; }

int64_t Failure::attempts() const { return attempts_ever - first_; }

Ceiling::Ceiling(size_t bytes) { largest_block = bytes; }

Ceiling::~Ceiling() { largest_block = SIZE_MAX; }

void without_caches(const std::function<void()>& test) {
  const size_t limit = set_memory_cache_limit(0);
  std::future<void> done = std::async(std::launch::async, test);  // A new thread has no free lists.
  done.wait();
  set_memory_cache_limit(limit);
  done.get();
}

}  // namespace strata::heap

// Every form, since a sanitizer would supply its own for one that is left out.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's names are
// reserved.
using strata::heap::give_back;
using strata::heap::take;
using strata::heap::try_take;
using Align = std::align_val_t;
using NoThrow = const std::nothrow_t&;

void* operator new(size_t bytes) { return take(bytes); }
void* operator new[](size_t bytes) { return take(bytes); }
void* operator new(size_t bytes, Align to) { return take(bytes, to); }
void* operator new[](size_t bytes, Align to) { return take(bytes, to); }
void* operator new(size_t bytes, NoThrow) noexcept { return try_take(bytes); }
void* operator new[](size_t bytes, NoThrow) noexcept { return try_take(bytes); }
void* operator new(size_t bytes, Align to, NoThrow) noexcept { return try_take(bytes, to); }
void* operator new[](size_t bytes, Align to, NoThrow) noexcept { return try_take(bytes, to); }
void operator delete(void* block) noexcept { give_back(block); }
void operator delete[](void* block) noexcept { give_back(block); }
void operator delete(void* block, size_t) noexcept { give_back(block); }
void operator delete[](void* block, size_t) noexcept { give_back(block); }
void operator delete(void* block, Align) noexcept { give_back(block); }
void operator delete[](void* block, Align) noexcept { give_back(block); }
void operator delete(void* block, size_t, Align) noexcept { give_back(block); }
void operator delete[](void* block, size_t, Align) noexcept { give_back(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
