#pragma once

#include <cstddef>
#include <map>

namespace strata::detail {

/// The memory of `LastingBuffersScope`. Buffers are cut from a *slab* in turn, and their room is
/// never used again. For one thread at a time.
class Slabs {
 public:
  /// Null if the size does not suit a slab, or there is no memory.
  [[nodiscard]] void* allocate(size_t bytes);
  /// False if the buffer is in no slab.
  [[nodiscard]] bool free(void* buffer, size_t bytes) noexcept;
  /// Gives back the rest of the newest slab.
  void close() noexcept;

 private:
  struct Slab {
    size_t used = 0;
    size_t buffers = 0;
  };
  using ByAddress = std::map<std::byte*, Slab, std::greater<>>;

  void drop_if_idle(ByAddress::iterator slab) noexcept;

  ByAddress slabs_;
  std::byte* newest_ = nullptr;
};

}  // namespace strata::detail
