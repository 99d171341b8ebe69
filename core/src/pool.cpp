#include <strata/core/detail/pool.h>

#include "object_pool.h"

namespace strata::detail {
namespace {

bool is_pooled(size_t bytes) { return bytes - 1 < PooledObjects::largest; }

[[gnu::noinline]] void* allocate_afresh(size_t bytes) {
  void* const block = is_pooled(bytes) ? PooledObjects::allocate(bytes) : ::operator new(bytes);
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  return block;
}

}  // namespace

void* pool_allocate(size_t bytes) {
  void* const block = is_pooled(bytes) ? PooledObjects::reuse(bytes) : nullptr;
  return block != nullptr ? block : allocate_afresh(bytes);
}

void pool_free(void* block, size_t bytes) noexcept {
  if (is_pooled(bytes)) [[likely]] {
    PooledObjects::free(block, bytes);
  } else {
    ::operator delete(block);
  }
}

}  // namespace strata::detail
