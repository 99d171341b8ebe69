#include "devices/runtimes.h"

#include <strata/core/allocator.h>
#include <strata/core/detail/host_watch.h>
#include <strata/core/error.h>

#include <atomic>
#include <new>

#include "device_memory.h"
#include "devices/caching_allocator.h"

namespace strata {
namespace {

constinit std::array<std::atomic<detail::RuntimeRecord*>, detail::backend_count> runtime_records{};
constinit std::atomic<Key> latest_runtime{Key::cpu};

}  // namespace

void* DeviceRuntime::allocate_pinned(size_t bytes) {
  return ::operator new(bytes, std::align_val_t{storage_alignment}, std::nothrow);
}

void DeviceRuntime::free_pinned(void* buffer, size_t /*bytes*/) noexcept {
  ::operator delete(buffer, std::align_val_t{storage_alignment});
}

DeviceRuntime* find_runtime(Key backend) {
  const detail::RuntimeRecord* const record = detail::runtime_record(backend);
  return record != nullptr ? record->runtime.get() : nullptr;
}

int device_count(Key backend) {
  const detail::RuntimeRecord* const record = detail::runtime_record(backend);
  return record != nullptr ? static_cast<int>(record->generators.size()) : 1;
}

namespace detail {

size_t RuntimeRecord::index_of(Device device) const {
  const auto index = static_cast<size_t>(device.index());
  if (index >= generators.size()) {
    throw ValueError("there is no device {}: the backend has {}, counted from 0", device,
                     generators.size());
  }
  return index;
}

RuntimeRecord* runtime_record(Key backend) {
  const auto slot = static_cast<size_t>(backend);
  return slot < backend_count ? runtime_records[slot].load(std::memory_order_acquire) : nullptr;
}

void add_runtime(Key backend, std::unique_ptr<DeviceRuntime> runtime) {
  if (backend == Key::cpu || !parse_device(to_string(backend))) {
    throw ValueError(
        "register_backend: argument 'backend' is {}, which was not claimed as a backend", backend);
  }
  if (!runtime) {
    throw ValueError("register_backend: argument 'runtime' is null");
  }
  const int count = runtime->device_count();
  if (count < 0 || count > UINT8_MAX + 1) {
    throw ValueError("register_backend: the runtime counts {} devices, but may have 0 to 256",
                     count);
  }
  auto record = std::make_unique<RuntimeRecord>();
  record->pools.resize(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) {
    const HostWatch::Pause unheard;
    record->generators.emplace_back(0).set_state(starting_state(Device(backend, i)));
  }
  record->pinned_memory = make_ref<DeviceMemory>(std::make_shared<CachingAllocator>(*runtime, 1),
                                                 DeviceMemory::Place::pinned);
  auto allocator = std::make_shared<CachingAllocator>(*runtime, record->pools.size());
  record->runtime = std::move(runtime);

  RuntimeRecord* none = nullptr;
  if (!runtime_records[static_cast<size_t>(backend)].compare_exchange_strong(none, record.get())) {
    throw ValueError("register_backend: {} already has a runtime, which it keeps for good",
                     backend);
  }
  [[maybe_unused]] const RuntimeRecord* const kept = record.release();
  set_allocator(backend, std::move(allocator));
  if (count > 0) {
    latest_runtime = backend;
  }
}

Device latest_runtime_device() { return Device(latest_runtime.load()); }

}  // namespace detail

}  // namespace strata
