#include "runtime.h"

#include <strata/kernels/copy.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace strata::test_backend {
namespace {

thread_local int drivers_current_device = 0;

Marker& marker_of(void* event) { return *static_cast<Marker*>(event); }

}  // namespace

void Runtime::set_device(int index) noexcept { drivers_current_device = index; }

void* Runtime::allocate(size_t bytes, Device device) {
  const std::scoped_lock lock(mutex_);
  size_t& allocated = bytes_allocated_.at(static_cast<size_t>(device.index()));
  if (allocated > capacity_ || bytes > capacity_ - allocated) {
    return nullptr;
  }
  void* const address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    return nullptr;
  }
  void* const memory = DeviceRuntime::allocate_pinned(bytes);
  if (memory == nullptr) {
    munmap(address, bytes);
    return nullptr;
  }
  segments_.emplace(static_cast<std::byte*>(address),
                    Segment{device, static_cast<std::byte*>(memory), bytes});
  allocated += bytes;
  ++stats_.segments_allocated;
  return address;
}

void Runtime::free(void* buffer, size_t bytes, Device device) noexcept {
  const std::scoped_lock lock(mutex_);
  free_pinned(segments_.extract(static_cast<std::byte*>(buffer)).mapped().memory, bytes);
  munmap(buffer, bytes);
  bytes_allocated_[static_cast<size_t>(device.index())] -= bytes;
}

void* Runtime::allocate_pinned(size_t bytes) {
  void* const buffer = DeviceRuntime::allocate_pinned(bytes);
  return buffer != nullptr ? std::memset(buffer, poison, bytes) : nullptr;
}

std::byte* Runtime::resolve(const void* address, size_t bytes, Device device) {
  const std::scoped_lock lock(mutex_);
  const auto* const first = static_cast<const std::byte*>(address);
  if (const auto after = segments_.upper_bound(first); after != segments_.begin()) {
    const auto& [start, segment] = *std::prev(after);
    const auto offset = static_cast<size_t>(first - start);
    if (segment.device == device && offset + bytes <= segment.bytes) {
      return segment.memory + offset;
    }
  }
  throw DataAccessError("{} has no {} bytes at {}", device, bytes, address);
}

Storage Runtime::resolve(const Storage& storage) {
  const auto bytes = static_cast<size_t>(storage.bytes());
  return Storage::wrap(bytes > 0 ? resolve(storage.data(), bytes, storage.device()) : nullptr,
                       storage.bytes());
}

void Runtime::copy(void* to, Device to_device, const void* from, Device from_device, size_t bytes,
                   Stream stream) {
  void* const target = to_device.is_cpu() ? to : resolve(to, bytes, to_device);
  const void* const source = from_device.is_cpu() ? from : resolve(from, bytes, from_device);
  Queue& queue = queue_of(stream);
  if (from_device.is_cpu()) {
    count(&TestDeviceStats::bytes_to_device, bytes);
  } else if (to_device.is_cpu()) {
    count(&TestDeviceStats::bytes_to_host, bytes);
  }
  queue.push([=] { std::memcpy(target, source, bytes); });
}

bool Runtime::copy_strided(const Tensor& to, const Tensor& from, Stream stream) {
  launch(stream,
         [target = Tensor(to.spec(), resolve(to.storage())),
          source = Tensor(from.spec(), resolve(from.storage()))] { copy_(target, source); });
  return true;
}

Queue& Runtime::queue_of(Stream stream) {
  if (stream.device().index() != drivers_current_device) {
    throw ValueError("the stream is on {}, but device {} is current", stream.device(),
                     drivers_current_device);
  }
  if (stream.handle() != nullptr) {
    return *static_cast<Queue*>(stream.handle());
  }
  const std::scoped_lock lock(mutex_);
  Queue*& queue = default_queues_.at(static_cast<size_t>(stream.device().index()));
  if (queue == nullptr) {
    queue = &queues_.emplace_back(stream.device());
  }
  return *queue;
}

void Runtime::launch(Stream stream, std::function<void()> kernel) {
  queue_of(stream).push(std::move(kernel));
  count(&TestDeviceStats::kernels);
}

void* Runtime::create_stream(Device device) {
  const std::scoped_lock lock(mutex_);
  return &queues_.emplace_back(device);
}

bool Runtime::query_stream(Stream stream) {
  Queue& queue = queue_of(stream);
  return queue.poll(queue.end());
}

void Runtime::synchronize_stream(Stream stream) {
  count(&TestDeviceStats::host_synchronizations);
  Queue& queue = queue_of(stream);
  queue.wait(queue.end());
}

void Runtime::synchronize_device(Device device) {
  count(&TestDeviceStats::host_synchronizations);
  std::vector<std::pair<uint64_t, Queue*>> queues;
  {
    const std::scoped_lock lock(mutex_);
    for (Queue& queue : queues_) {
      if (queue.device() == device) {
        queues.emplace_back(queue.latest_push(), &queue);
      }
    }
  }
  // The latest first, so that a consumer that did not wait runs before its producer.
  std::ranges::sort(queues, std::greater());
  for (const auto& [latest, queue] : queues) {
    queue->wait(queue->end());
  }
}

void* Runtime::create_event(Device /*device*/, bool /*enable_timing*/) { return new Marker; }

void Runtime::destroy_event(void* event) noexcept { delete &marker_of(event); }

void Runtime::record_event(void* event, Stream stream) {
  Queue& queue = queue_of(stream);
  const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
  marker_of(event) = {&queue, queue.push([time] { *time = std::chrono::steady_clock::now(); }),
                      time};
}

void Runtime::wait_event(void* event, Stream stream) {
  queue_of(stream).push([marker = marker_of(event)] { marker.queue->wait(marker.position); });
}

bool Runtime::query_event(void* event) {
  const Marker& marker = marker_of(event);
  return marker.queue->poll(marker.position);
}

void Runtime::synchronize_event(void* event) {
  count(&TestDeviceStats::host_synchronizations);
  const Marker& marker = marker_of(event);
  marker.queue->wait(marker.position);
}

double Runtime::elapsed_time(void* start, void* end) {
  const auto between = *marker_of(end).reached_at - *marker_of(start).reached_at;
  return std::chrono::duration<double, std::milli>(between).count();
}

void Runtime::count(int64_t TestDeviceStats::* counter, size_t amount) {
  const std::scoped_lock lock(mutex_);
  stats_.*counter += static_cast<int64_t>(amount);
}

TestDeviceStats Runtime::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

size_t Runtime::set_capacity(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(capacity_, bytes);
}

}  // namespace strata::test_backend
