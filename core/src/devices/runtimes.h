#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/core/detail/runtimes.h>

#include <array>
#include <vector>

namespace strata::detail {

/// CPU and the keys that can be claimed as backends.
inline constexpr size_t backend_count = static_cast<size_t>(Key::fake);

/// What Strata keeps for a backend that has a runtime. It is never destroyed.
struct RuntimeRecord {
  struct StreamPool {
    std::vector<void*> streams;
    size_t handed_out = 0;
  };

  /// Throws ValueError if the runtime has no such device.
  [[nodiscard]] size_t index_of(Device device) const;

  std::unique_ptr<DeviceRuntime> runtime;
  /// The attachment of a pinned storage.
  Ref<Attachment> pinned_memory;

  // One for each device.
  std::vector<Generator> generators;
  std::vector<StreamPool> pools;
  Mutex pools_mutex;
};

/// Null if `backend` has no runtime.
[[nodiscard]] RuntimeRecord* runtime_record(Key backend);

/// The seed of the latest `manual_seed`, from which a new device's generator starts.
[[nodiscard]] uint64_t latest_manual_seed();

}  // namespace strata::detail
