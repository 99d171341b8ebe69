#pragma once

#include <strata/core/allocator_scope.h>
#include <strata/core/device_allocator.h>
#include <strata/core/storage.h>

namespace strata::detail {

/// The attachment of a storage whose memory is a `DeviceAllocator`'s. That slot is free, since only
/// storages without data have another use for it.
struct DeviceMemory final : Attachment {
  enum class Place : uint8_t { device, host, pinned };

  explicit DeviceMemory(std::shared_ptr<DeviceAllocator> source, Place where = Place::device)
      : allocator(std::move(source)), place(where) {}

  std::shared_ptr<DeviceAllocator> allocator;
  Place place;
};

/// This thread's innermost.
[[gnu::tls_model(
    "initial-exec")]] inline constinit thread_local const AllocatorScope* allocator_scope = nullptr;

/// For a new storage on `device`. Null if that takes host memory.
[[nodiscard]] Ref<Attachment> device_memory_for(Device device);

}  // namespace strata::detail
