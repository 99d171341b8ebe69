#pragma once

#include <atomic>
#include <cstdint>

// AddressSanitizer and Valgrind's memcheck know only the blocks of the system's heap. Rounding a
// size, packing two things in a block or keeping a freed one would hide a program's faults from
// them, whether or not Strata was built for them.
namespace strata::detail {

enum class MemoryReuse : uint8_t { undecided, allowed, forbidden };

/// Decided on first use, since another library's static initialiser may make the first tensor.
inline constinit std::atomic<MemoryReuse> memory_reuse{MemoryReuse::undecided};

[[gnu::cold, gnu::noinline]] MemoryReuse decide_memory_reuse() noexcept;

/// False if such a tool watches the process. Each allocation is then a block of its exact size,
/// which goes back when it is freed. The answer never changes.
[[nodiscard]] inline bool may_reuse_memory() noexcept {
  const MemoryReuse known = memory_reuse.load(std::memory_order_relaxed);
  return known == MemoryReuse::allowed ||
         (known == MemoryReuse::undecided && decide_memory_reuse() == MemoryReuse::allowed);
}

}  // namespace strata::detail
