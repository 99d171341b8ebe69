#include <strata/core/detail/pool.h>

#include "thread_cache.h"

namespace strata::detail {
namespace {

// malloc puts a word before each block and rounds the two up to 16 bytes, so these sizes waste
// none.
using Objects = ThreadCache<16, 1024 - sizeof(void*), alignof(std::max_align_t)>;

bool is_pooled(size_t bytes) { return bytes - 1 < Objects::largest; }

[[gnu::noinline]] void* allocate_afresh(size_t bytes) {
  void* const block = is_pooled(bytes) ? Objects::allocate(bytes) : ::operator new(bytes);
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  return block;
}

}  // namespace

void* pool_allocate(size_t bytes) {
  void* const block = is_pooled(bytes) ? Objects::reuse(bytes) : nullptr;
  return block != nullptr ? block : allocate_afresh(bytes);
}

void pool_free(void* block, size_t bytes) noexcept {
  if (is_pooled(bytes)) [[likely]] {
    Objects::free(block, bytes);
  } else {
    ::operator delete(block);
  }
}

}  // namespace strata::detail
