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

/// Where the generator of a new device starts: as `manual_seed` or a checkpoint last left it.
[[nodiscard]] Generator::State starting_state(Device device);

}  // namespace strata::detail
