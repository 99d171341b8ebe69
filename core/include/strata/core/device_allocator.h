#pragma once

#include <strata/core/allocator.h>
#include <strata/core/device.h>
#include <strata/core/stream.h>

#include <cstddef>
#include <memory>

#pragma GCC visibility push(default)

namespace strata {

/// The memory of a backend's devices. Any thread may call it, and never for zero bytes.
class DeviceAllocator {
 public:
  DeviceAllocator() = default;
  DeviceAllocator(const DeviceAllocator&) = delete;
  DeviceAllocator& operator=(const DeviceAllocator&) = delete;
  virtual ~DeviceAllocator() = default;

  /// Uninitialised memory at a multiple of `storage_alignment`. If there is none it gives null,
  /// which reaches the caller as OutOfMemoryError.
  [[nodiscard]] virtual void* allocate(size_t bytes, Device device) = 0;

  /// `bytes` and `device` are those that `buffer` was allocated with.
  virtual void free(void* buffer, size_t bytes, Device device) noexcept = 0;

  /// Copies between two of its buffers, for a storage that grows. For a backend that has no runtime
  /// `cpu_fallback` copies with it too, and one side is then the host.
  virtual void copy(void* to, const void* from, size_t bytes, Device device) = 0;

  // For an allocator that caches: see the functions of these names in
  // <strata/core/device_memory.h>.
  virtual void record_stream(void* /*buffer*/, Device /*device*/, Stream /*stream*/) {}
  virtual void empty_cache(Device /*device*/) {}
  [[nodiscard]] virtual MemoryStats memory_stats(Device /*device*/) { return {}; }
  virtual void reset_peak_memory(Device /*device*/) {}
};

/// From now on `Storage::allocate` takes the memory for the devices of `backend` from `allocator`,
/// as do `Tensor::allocate` and the results of filling kernels. Null brings back the default, which
/// is host memory. A storage keeps the allocator that made it alive, and stays with it.
/// Throws ValueError unless `backend` was claimed as one.
void set_allocator(Key backend, std::shared_ptr<DeviceAllocator> allocator);

/// The allocator in force for `backend`, or null.
[[nodiscard]] std::shared_ptr<DeviceAllocator> get_allocator(Key backend);

}  // namespace strata

#pragma GCC visibility pop
