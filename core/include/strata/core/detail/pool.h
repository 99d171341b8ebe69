#pragma once

#include <cstddef>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Small blocks from free lists that belong to the calling thread. A block may be freed on any
/// thread, and must be freed with the size that it was asked for with.
[[nodiscard]] void* pool_allocate(size_t bytes);
void pool_free(void* block, size_t bytes) noexcept;

/// A base for the objects that every operator call makes: tensors, storages and tape nodes.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form is the matching one.
  static void* operator new(size_t bytes) { return pool_allocate(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { pool_free(block, bytes); }
};

/// The pool as an allocator for standard containers.
template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  explicit PoolAllocator(const PoolAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(pool_allocate(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept { pool_free(block, count * sizeof(T)); }
  friend bool operator==(PoolAllocator, PoolAllocator) { return true; }
};

}  // namespace strata::detail

#pragma GCC visibility pop
