#include <strata/core/detail/pool.h>

#include "thread_cache.h"

namespace strata::detail {
namespace {

using Objects = ThreadCache<16, 1024, alignof(std::max_align_t)>;

bool is_pooled(size_t bytes) { return bytes - 1 < Objects::largest; }

}  // namespace

void* pool_allocate(size_t bytes) {
  if (!is_pooled(bytes)) [[unlikely]] {
    return ::operator new(bytes);
  }
  void* const block = Objects::allocate(bytes);
  if (block == nullptr) [[unlikely]] {
    throw std::bad_alloc();
  }
  return block;
}

void pool_free(void* block, size_t bytes) noexcept {
  if (is_pooled(bytes)) [[likely]] {
    Objects::free(block, bytes);
  } else {
    ::operator delete(block);
  }
}

}  // namespace strata::detail
