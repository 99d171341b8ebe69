#include <strata/core/detail/host_copy.h>
#include <strata/core/detail/thread_state.h>

#include <algorithm>

#include "device_memory.h"

namespace strata {
namespace {

/// Marks the thread while a backend's `copy_` runs on its behalf. That kernel may itself read
/// through `to_vector`, which must then not call it again.
class HostCopyScope {
 public:
  HostCopyScope() { is_active = true; }
  HostCopyScope(const HostCopyScope&) = delete;
  HostCopyScope& operator=(const HostCopyScope&) = delete;
  ~HostCopyScope() { is_active = false; }

  static inline constinit thread_local bool is_active = false;
};

/// A backend without an allocator takes host memory, and need have no `copy_`.
bool lies_on_host(const Storage& storage) {
  const detail::StorageImpl& impl = *storage.impl();
  if (impl.device.is_cpu() || impl.memory != detail::StorageImpl::Memory::owned) {
    return impl.device.is_cpu();
  }
  const auto* const memory = static_cast<const detail::DeviceMemory*>(impl.attachment.get());
  return memory == nullptr || memory->place != detail::DeviceMemory::Place::device;
}

}  // namespace

Storage detail::copy_to_host(const Storage& storage, int64_t begin, int64_t end) {
  const int64_t count = end - begin;
  Storage copy = Storage::allocate(count);
  if (count == 0 || lies_on_host(storage) || HostCopyScope::is_active) {
    std::copy_n(storage.borrowed_data() + begin, count, copy.borrowed_data());
    return copy;
  }
  const HostCopyScope copying;
  const RestoreKeys restore;
  hide_from(Key::cpu);
  Tensor({{count}, DType::uint8}, copy).copy_({{{count}, {1}, DType::uint8, begin}, storage});
  return copy;
}

Tensor detail::readable_on_host(const Tensor& tensor) {
  if (tensor.device().is_cpu() || !tensor.has_data()) {
    return tensor;
  }
  TensorSpec spec = tensor.spec();
  const int64_t width = element_size(spec.dtype);
  const int64_t end = spec.extent().guard() * width;
  const int64_t begin = std::min(std::exchange(spec.offset, 0).guard() * width, end);
  return {std::move(spec), copy_to_host(tensor.storage(), begin, end)};
}

}  // namespace strata
