#include <strata/core/detail/mutex.h>
#include <strata/core/error.h>

#include <array>
#include <mutex>

#include "device_memory.h"

namespace strata {
namespace {

struct Allocators {
  detail::Ref<Attachment>& operator[](Key backend) {
    return by_key.at(static_cast<size_t>(backend));
  }

  detail::Mutex mutex;
  std::array<detail::Ref<Attachment>, static_cast<size_t>(Key::fake)> by_key;
};

Allocators& allocators() {
  static Allocators& all = *new Allocators;  // Never destroyed: static objects may make tensors.
  return all;
}

}  // namespace

void set_allocator(Key backend, std::shared_ptr<DeviceAllocator> allocator) {
  if (backend == Key::cpu || !parse_device(to_string(backend))) {
    throw ValueError("set_allocator: argument 'backend' is {}, which was not claimed as a backend",
                     backend);
  }
  detail::Ref<Attachment> memory;  // Declared first, so the old allocator dies outside the lock.
  if (allocator) {
    memory = detail::make_ref<detail::DeviceMemory>(std::move(allocator));
  }
  const std::scoped_lock lock(allocators().mutex);
  std::swap(allocators()[backend], memory);
}

std::shared_ptr<DeviceAllocator> get_allocator(Key backend) {
  const detail::Ref<Attachment> memory = detail::device_memory_for(Device(backend));
  return memory ? static_cast<const detail::DeviceMemory&>(*memory).allocator : nullptr;
}

detail::Ref<Attachment> detail::device_memory_for(Device device) {
  const std::scoped_lock lock(allocators().mutex);
  return allocators()[device.key()];
}

}  // namespace strata
