#pragma once

#include <strata/core/device_allocator.h>
#include <strata/core/device_runtime.h>
#include <strata/core/generator.h>
#include <strata/core/storage.h>

#include <memory>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Gives `backend` its runtime for the life of the process, with a caching allocator and a
/// generator for each device. Throws ValueError if it has one, or is no claimed backend.
void add_runtime(Key backend, std::unique_ptr<DeviceRuntime> runtime);

/// The first device of the backend that was given a runtime last, or else CPU.
[[nodiscard]] Device latest_runtime_device();

/// The allocator that owns the memory of `storage`. Null for plain host memory and wrapped memory.
[[nodiscard]] DeviceAllocator* allocator_of(const Storage& storage);

/// Has `default_generator()` give this thread that of `device` while it lives, so that a CPU kernel
/// can draw on a device's behalf.
class [[nodiscard]] DefaultGeneratorScope {
 public:
  explicit DefaultGeneratorScope(Device device);
  DefaultGeneratorScope(const DefaultGeneratorScope&) = delete;
  DefaultGeneratorScope& operator=(const DefaultGeneratorScope&) = delete;
  ~DefaultGeneratorScope();

 private:
  const Generator* outer_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
