#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/core/device_allocator.h>
#include <strata/core/device_runtime.h>

#include <map>
#include <set>
#include <vector>

namespace strata::detail {

/// Cuts a runtime's segments into blocks, and joins them again when they are freed. A segment
/// belongs to the stream that it was made for, which runs in order and so can reuse a block at
/// once. A block that other streams used comes back when they have passed an event.
///
/// For CPU it serves the runtime's pinned memory, which every device's stream uses as another.
class CachingAllocator final : public DeviceAllocator {
 public:
  CachingAllocator(DeviceRuntime& runtime, size_t devices) : runtime_(runtime), heaps_(devices) {}

  void* allocate(size_t bytes, Device device) override;
  void free(void* buffer, size_t bytes, Device device) noexcept override;
  void copy(void* to, const void* from, size_t bytes, Device device) override;
  void record_stream(void* buffer, Device device, Stream stream) override;
  void empty_cache(Device device) override;
  MemoryStats memory_stats(Device device) override;
  void reset_peak_memory(Device device) override;

 private:
  /// Free blocks sort so that the first at or after a request is its best fit.
  struct Fit {
    uintptr_t stream = 0;
    /// Small blocks have segments of their own, so that they do not hold large ones apart.
    bool is_small = false;
    size_t bytes = 0;
    uintptr_t address = 0;
    friend auto operator<=>(const Fit&, const Fit&) = default;
  };

  struct Block {
    Fit fit;
    std::byte* data = nullptr;
    std::byte* segment = nullptr;
    size_t segment_bytes = 0;
    bool is_free = false;
    std::vector<Stream> other_streams{};
  };

  /// A block that has been freed, but that other streams may still use.
  struct Awaited {
    uintptr_t address = 0;
    std::vector<Event> events{};
  };

  /// The memory of one device.
  struct Heap {
    [[nodiscard]] void* take(const Fit& request);
    void give_back(uintptr_t address);
    void collect_awaited();

    Mutex mutex;
    /// Every block, by address.
    std::map<uintptr_t, Block> blocks;
    std::set<Fit> free;
    std::vector<Awaited> awaited;
    MemoryStats stats;
  };

  [[nodiscard]] Heap& heap_of(Device device) {
    return heaps_.at(static_cast<size_t>(device.index()));
  }
  [[nodiscard]] void* take_cached(const Fit& request, Device device);
  [[nodiscard]] void* take_new(const Fit& request, size_t segment_bytes, Device device);
  void free_segment(std::byte* segment, size_t bytes, Device device) noexcept;

  DeviceRuntime& runtime_;
  std::vector<Heap> heaps_;
};

}  // namespace strata::detail
