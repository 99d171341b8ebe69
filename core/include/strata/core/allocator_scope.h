#pragma once

#include <strata/core/device_allocator.h>
#include <strata/core/storage.h>

#include <memory>

#pragma GCC visibility push(default)

namespace strata {

/// While it lives, the storages that this thread makes on `backend`, which may be CPU, take their
/// memory from `allocator`. They stay with it afterwards. Scopes nest. One for CPU also serves the
/// backends that take host memory.
class [[nodiscard]] AllocatorScope {
 public:
  /// Throws ValueError if `allocator` is null.
  AllocatorScope(Key backend, std::shared_ptr<DeviceAllocator> allocator);
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope();

  /// For Strata itself: the innermost scope's attachment for a new storage on `backend`, or null.
  [[nodiscard]] static detail::Ref<Attachment> memory_for(Key backend);

 private:
  Key backend_;
  detail::Ref<Attachment> memory_;
  const AllocatorScope* outer_;
};

}  // namespace strata

#pragma GCC visibility pop
