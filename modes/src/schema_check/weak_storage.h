#pragma once

#include <strata/core/storage.h>

#include <cstddef>
#include <cstdint>

namespace strata {

/// Names a storage and the memory that it has now, without keeping either.
class WeakStorage {
 public:
  explicit WeakStorage(const Storage& storage);

  /// Whether the storage lives, and has not moved to other memory. It is false before the memory
  /// can be given out again, whichever thread frees it.
  [[nodiscard]] bool has_its_memory() const;

  /// Meaningful only while `has_its_memory`.
  [[nodiscard]] bool is(const Storage& storage) const { return storage.impl() == impl_; }

 private:
  const detail::StorageImpl* impl_;
  const std::byte* data_;
  /// Tells it from a later storage at the same address.
  uint64_t serial_ = 0;
};

}  // namespace strata
