#pragma once

#include <strata/core/device_allocator.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

// The allocator under which kernels are checked. Each buffer has pages of its own, between *guard
// zones* that may not be touched, and the whole of those pages starts out as one *poison* byte.
namespace strata::opchecking {

/// Which guard zone a buffer touches, so that even a read just outside it is a fault.
enum class Fit : uint8_t {
  start,
  /// As far as `storage_alignment` allows.
  aligned_end,
  exact_end,
  /// As `aligned_end`, but nothing is poisoned, so pages that are never touched cost no memory.
  sparse,
};

struct MemorySettings {
  /// By default every float is NaN.
  uint8_t poison = 0xFF;
  Fit fit = Fit::aligned_end;
  /// Whether a freed buffer becomes a guard zone until the settings change.
  bool quarantines = false;
};

struct MemoryFault {
  const std::byte* buffer = nullptr;
  int64_t bytes = 0;
  /// From the start of the buffer.
  int64_t offset = 0;
  bool is_write = false;
  bool was_freed = false;
};

/// There is one for the process, since signals are the process's.
[[nodiscard]] std::shared_ptr<DeviceAllocator> guarded_allocator();

/// For the buffers that it makes from now on.
void set_memory_settings(const MemorySettings& settings);

/// The first access outside a buffer since this was last called.
[[nodiscard]] std::optional<MemoryFault> take_memory_fault();

/// Gives the system back the pages that are kept for reuse.
void trim_guarded_memory();

/// For a signal handler. If `address` lies in a guard zone, notes the fault, and opens the zone so
/// that the kernel can go on. The outermost pages stay closed, to stop a loop that runs away.
[[nodiscard]] bool absorb_fault(const void* address, bool is_write) noexcept;

}  // namespace strata::opchecking
