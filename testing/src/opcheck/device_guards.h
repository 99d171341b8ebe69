#pragma once

#include <strata/core/allocator_scope.h>

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "guarded_memory.h"

namespace strata::opchecking {

/// While it lives, the buffers that this thread makes on `devices` are poisoned, and have margins
/// of poison. A device's pages cannot be closed, so a write to a margin shows afterwards, and a
/// read only if its value is used. A backend that takes host memory gets the guarded kind.
class [[nodiscard]] DeviceGuards {
 public:
  DeviceGuards(const std::vector<Device>& devices, uint8_t poison);
  DeviceGuards(const DeviceGuards&) = delete;
  DeviceGuards& operator=(const DeviceGuards&) = delete;
  ~DeviceGuards();

  /// The first write to a margin. It waits for the devices.
  [[nodiscard]] std::optional<MemoryFault> find_fault() const;

 private:
  class Allocator;

  std::vector<std::shared_ptr<Allocator>> allocators_;
  /// Newest first, the order in which a list is destroyed.
  std::list<AllocatorScope> scopes_;
};

}  // namespace strata::opchecking
