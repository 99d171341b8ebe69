#include "devices/caching_allocator.h"

#include <algorithm>
#include <cstring>
#include <mutex>

namespace strata::detail {
namespace {

constexpr size_t block_granule = 512;
constexpr size_t largest_small_block = size_t{1} << 20;
constexpr size_t segment_granule = size_t{2} << 20;
/// What blocks of up to half its size share.
constexpr size_t medium_segment = size_t{20} << 20;

size_t in_granules(size_t bytes, size_t granule) {
  return (bytes + granule - 1) / granule * granule;
}

size_t segment_for(size_t block) {
  return block > largest_small_block && block < medium_segment / 2
             ? medium_segment
             : in_granules(block, segment_granule);
}

uintptr_t address_word(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

void* CachingAllocator::Heap::take(const Fit& request) {
  const auto best = free.lower_bound(request);
  if (best == free.end() || best->stream != request.stream || best->is_small != request.is_small) {
    return nullptr;
  }
  Block& block = blocks.at(best->address);
  // A remainder that no request of this kind could use stays with the block.
  if (const size_t spare = block.fit.bytes - request.bytes;
      spare > (request.is_small ? 0 : largest_small_block)) {
    Block rest = block;
    rest.data += request.bytes;
    rest.fit.address += request.bytes;
    rest.fit.bytes = spare;
    blocks.emplace(rest.fit.address, rest);
    block.fit.bytes = request.bytes;
    auto node = free.extract(best);
    node.value() = rest.fit;
    free.insert(std::move(node));
  } else {
    free.erase(best);
  }
  block.is_free = false;
  stats.bytes_cached -= block.fit.bytes;
  stats.bytes_in_use += block.fit.bytes;
  stats.peak_bytes_in_use = std::max(stats.peak_bytes_in_use, stats.bytes_in_use);
  return block.data;
}

void CachingAllocator::Heap::give_back(uintptr_t address) {
  auto freed = blocks.find(address);
  const auto joins = [&](const Block& other) {
    return other.is_free && other.segment == freed->second.segment;
  };
  if (const auto next = std::next(freed); next != blocks.end() && joins(next->second)) {
    free.erase(next->second.fit);
    freed->second.fit.bytes += next->second.fit.bytes;
    blocks.erase(next);
  }
  if (freed != blocks.begin() && joins(std::prev(freed)->second)) {
    const auto previous = std::prev(freed);
    free.erase(previous->second.fit);
    previous->second.fit.bytes += freed->second.fit.bytes;
    blocks.erase(std::exchange(freed, previous));
  }
  free.insert(freed->second.fit);
  freed->second.is_free = true;
}

void CachingAllocator::Heap::collect_awaited() {
  for (size_t i = 0; i < awaited.size();) {
    if (std::ranges::all_of(awaited[i].events, &Event::query)) {
      const uintptr_t address = awaited[i].address;
      std::swap(awaited[i], awaited.back());
      awaited.pop_back();
      give_back(address);
    } else {
      ++i;
    }
  }
}

void* CachingAllocator::take_cached(const Fit& request, Device device) {
  Heap& heap = heap_of(device);
  const std::scoped_lock lock(heap.mutex);
  if (void* const buffer = heap.take(request)) {
    return buffer;
  }
  heap.collect_awaited();  // Only now, since it asks the driver about each event.
  return heap.take(request);
}

void* CachingAllocator::take_new(const Fit& request, size_t segment_bytes, Device device) {
  auto* const segment =
      static_cast<std::byte*>(device.is_cpu() ? runtime_.allocate_pinned(segment_bytes)
                                              : runtime_.allocate(segment_bytes, device));
  if (segment == nullptr) {
    return nullptr;
  }
  const Fit whole{request.stream, request.is_small, segment_bytes, address_word(segment)};
  Heap& heap = heap_of(device);
  const std::scoped_lock lock(heap.mutex);
  heap.blocks.emplace(whole.address, Block{whole, segment, segment, segment_bytes});
  heap.stats.bytes_cached += segment_bytes;
  heap.give_back(whole.address);
  return heap.take(request);
}

void* CachingAllocator::allocate(size_t bytes, Device device) {
  const DeviceScope scope(device);
  const size_t block = in_granules(bytes, block_granule);
  const Fit request{address_word(current_stream(device).handle()), block <= largest_small_block,
                    block};
  void* buffer = take_cached(request, device);
  if (buffer == nullptr) {
    buffer = take_new(request, segment_for(block), device);
  }
  if (buffer == nullptr) {
    empty_cache(device);
    buffer = take_cached(request, device);  // The wait may have freed part of a segment.
  }
  if (buffer == nullptr) {
    buffer = take_new(request, segment_for(block), device);
  }
  return buffer != nullptr ? buffer : take_new(request, block, device);
}

void CachingAllocator::free(void* buffer, size_t /*bytes*/, Device device) noexcept {
  try {
    Heap& heap = heap_of(device);
    const std::scoped_lock lock(heap.mutex);
    Block& block = heap.blocks.at(address_word(buffer));
    heap.stats.bytes_in_use -= block.fit.bytes;
    heap.stats.bytes_cached += block.fit.bytes;
    Awaited awaited{block.fit.address};
    for (const Stream stream : std::exchange(block.other_streams, {})) {
      awaited.events.emplace_back().record(stream);
    }
    if (awaited.events.empty()) {
      heap.give_back(awaited.address);
    } else {
      heap.awaited.push_back(std::move(awaited));
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): a block that may be in use is never reused.
  }
}

void CachingAllocator::record_stream(void* buffer, Device device, Stream stream) {
  Heap& heap = heap_of(device);
  const std::scoped_lock lock(heap.mutex);
  Block& block = heap.blocks.at(address_word(buffer));
  const bool is_own =
      stream.device() == device && address_word(stream.handle()) == block.fit.stream;
  if (!is_own && std::ranges::find(block.other_streams, stream) == block.other_streams.end()) {
    block.other_streams.push_back(stream);
  }
}

void CachingAllocator::copy(void* to, const void* from, size_t bytes, Device device) {
  Heap& heap = heap_of(device);
  const auto source = [&] {
    const std::scoped_lock lock(heap.mutex);
    return heap.blocks.at(address_word(from));
  }();
  if (device.is_cpu()) {
    std::ranges::for_each(source.other_streams, &Stream::synchronize);
    std::memcpy(to, from, bytes);
    return;
  }
  const DeviceScope scope(device);
  const Stream stream = current_stream(device);
  record_stream(source.data, device, stream);
  runtime_.copy(to, device, from, device, bytes, stream);
}

void CachingAllocator::free_segment(std::byte* segment, size_t bytes, Device device) noexcept {
  if (device.is_cpu()) {
    runtime_.free_pinned(segment, bytes);
  } else {
    runtime_.free(segment, bytes, device);
  }
}

// It never waits under the lock, since the work that it waits for may free a tensor.
void CachingAllocator::empty_cache(Device device) {
  const DeviceScope scope(device);
  Heap& heap = heap_of(device);
  std::vector<Awaited> awaited;
  {
    const std::scoped_lock lock(heap.mutex);
    awaited.swap(heap.awaited);
  }
  for (const Awaited& each : awaited) {
    std::ranges::for_each(each.events, &Event::synchronize);
  }
  std::vector<Block> unused;
  {
    const std::scoped_lock lock(heap.mutex);
    for (const Awaited& each : awaited) {
      heap.give_back(each.address);
    }
    for (auto next = heap.blocks.begin(); next != heap.blocks.end();) {
      const auto position = next++;
      if (const Block& block = position->second;
          block.is_free && block.fit.bytes == block.segment_bytes) {
        unused.push_back(block);
        heap.stats.bytes_cached -= block.segment_bytes;
        heap.free.erase(block.fit);
        heap.blocks.erase(position);
      }
    }
  }
  synchronize(device);  // A free block's own stream may still be using it.
  for (const Block& block : unused) {
    free_segment(block.segment, block.segment_bytes, device);
  }
}

MemoryStats CachingAllocator::memory_stats(Device device) {
  const DeviceScope scope(device);
  Heap& heap = heap_of(device);
  const std::scoped_lock lock(heap.mutex);
  return heap.stats;
}

void CachingAllocator::reset_peak_memory(Device device) {
  const DeviceScope scope(device);
  Heap& heap = heap_of(device);
  const std::scoped_lock lock(heap.mutex);
  heap.stats.peak_bytes_in_use = heap.stats.bytes_in_use;
}

}  // namespace strata::detail
