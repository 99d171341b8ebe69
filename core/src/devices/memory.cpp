#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/tensor_holder.h>
#include <strata/core/device_memory.h>

#include "device_memory.h"
#include "devices/runtimes.h"

namespace strata {
namespace {

DeviceAllocator& pinned_allocator(const detail::RuntimeRecord& record) {
  return *static_cast<const detail::DeviceMemory&>(*record.pinned_memory).allocator;
}

}  // namespace

DeviceAllocator* detail::allocator_of(const Storage& storage) {
  const auto* const memory = dynamic_cast<const DeviceMemory*>(storage.impl()->attachment.get());
  return memory != nullptr ? memory->allocator.get() : nullptr;
}

void record_stream(const Tensor& tensor, Stream stream) {
  if (const detail::TensorHolder* const holder = detail::TensorHolder::of(tensor)) {
    for (const Tensor& held : holder->held()) {
      if (held.defined()) {
        record_stream(held, stream);
      }
    }
    return;
  }
  const Storage& storage = tensor.storage();
  if (!tensor.has_data() && !tensor.device().is_cpu() && as_fake(storage) == nullptr) {
    throw ValueError(
        "record_stream: argument 'tensor' has no memory of its own on {}; if it is a wrapper, pass "
        "the tensors of its state",
        tensor.device());
  }
  if (DeviceAllocator* const allocator = detail::allocator_of(storage);
      allocator != nullptr && storage.bytes() > 0) {
    allocator->record_stream(storage.borrowed_data(), storage.device(), stream);
  }
}

MemoryStats memory_stats(Device device) {
  if (device.is_cpu()) {
    return memory_stats();
  }
  const std::shared_ptr<DeviceAllocator> allocator = get_allocator(device.key());
  return allocator ? allocator->memory_stats(device) : MemoryStats();
}

void reset_peak_memory(Device device) {
  if (device.is_cpu()) {
    reset_peak_memory();
  } else if (const std::shared_ptr<DeviceAllocator> allocator = get_allocator(device.key())) {
    allocator->reset_peak_memory(device);
  }
}

void empty_cache(Device device) {
  if (const std::shared_ptr<DeviceAllocator> allocator = get_allocator(device.key())) {
    allocator->empty_cache(device);
  }
  if (const detail::RuntimeRecord* const record = detail::runtime_record(device.key())) {
    pinned_allocator(*record).empty_cache(Device());
  }
}

bool is_pinned(const Tensor& tensor) {
  if (const detail::TensorHolder* const holder = detail::TensorHolder::of(tensor)) {
    const Tensor home = holder->home();
    return home.defined() && is_pinned(home);
  }
  const auto* const memory =
      dynamic_cast<const detail::DeviceMemory*>(tensor.storage().impl()->attachment.get());
  return memory != nullptr && memory->place == detail::DeviceMemory::Place::pinned;
}

Tensor allocate_pinned(const TensorSpec& spec, Device device) {
  const detail::RuntimeRecord* const record = detail::runtime_record(device.key());
  if (record == nullptr) {
    return Tensor::allocate(spec);
  }
  (void)Tensor(spec, Storage::placeholder(INT64_MAX));  // Refuses a spec that cannot exist.
  // An empty storage of that allocator, which then grows from it.
  const Storage storage = Storage::placeholder(0);
  storage.impl()->attachment = record->pinned_memory;
  storage.impl()->memory = detail::StorageImpl::Memory::owned;
  storage.grow(spec.extent() * element_size(spec.dtype));
  return {spec, storage};
}

}  // namespace strata
