#pragma once

#include <strata/core/allocator_scope.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/mode.h>

#include <cstring>
#include <memory>
#include <new>

namespace strata {

/// The bytes of all the storages that `f` makes. Unlike a mode, it does not change what `f` calls.
template <class F>
size_t allocated_bytes(const F& f) {
  struct Counter final : DeviceAllocator {
    void* allocate(size_t bytes, Device /*device*/) override {
      total += bytes;
      return ::operator new(bytes, std::align_val_t{storage_alignment});
    }
    void free(void* buffer, size_t /*bytes*/, Device /*device*/) noexcept override {
      ::operator delete(buffer, std::align_val_t{storage_alignment});
    }
    void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
      std::memcpy(to, from, bytes);
    }

    size_t total = 0;
  };
  const auto counter = std::make_shared<Counter>();
  const CleanStateScope unchecked;  // The schema check copies the arguments of each call.
  const AllocatorScope scope(Key::cpu, counter);
  f();
  return counter->total;
}

}  // namespace strata
