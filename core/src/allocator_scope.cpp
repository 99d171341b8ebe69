#include <strata/core/allocator_scope.h>
#include <strata/core/error.h>

#include "device_memory.h"
#include "spare_tensors.h"

namespace strata {

AllocatorScope::AllocatorScope(Key backend, std::shared_ptr<DeviceAllocator> allocator)
    : backend_(backend), outer_(detail::allocator_scope) {
  if (!allocator) {
    throw ValueError("AllocatorScope: argument 'allocator' is null");
  }
  using Place = detail::DeviceMemory::Place;
  memory_ = detail::make_ref<detail::DeviceMemory>(
      std::move(allocator), backend == Key::cpu ? Place::host : Place::device);
  detail::allocator_scope = this;
  detail::SpareTensors::suspend();  // A spare comes with its memory.
}

AllocatorScope::~AllocatorScope() {
  detail::SpareTensors::resume();
  detail::allocator_scope = outer_;
}

detail::Ref<Attachment> AllocatorScope::memory_for(Key backend) {
  const AllocatorScope* scope = detail::allocator_scope;
  while (scope != nullptr && scope->backend_ != backend) {
    scope = scope->outer_;
  }
  return scope != nullptr ? scope->memory_ : detail::Ref<Attachment>();
}

}  // namespace strata
