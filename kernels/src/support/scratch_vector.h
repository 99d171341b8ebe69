#pragma once

#include <strata/core/allocator.h>

#include <vector>

namespace strata::cpu {

/// Takes its memory where tensors do, so that a repeated call asks the system for none.
template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class U>
  explicit ScratchAllocator(const ScratchAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(detail::allocate_buffer(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept {
    detail::free_buffer(block, count * sizeof(T));
  }
  friend bool operator==(ScratchAllocator, ScratchAllocator) { return true; }
};

template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

}  // namespace strata::cpu
