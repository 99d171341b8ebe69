#include <strata/core/error.h>
#include <strata/core/stream.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "devices/runtimes.h"

namespace strata {
namespace {

constexpr size_t streams_in_pool = 32;

constinit thread_local std::array<uint8_t, detail::backend_count> current_device_indices{};
constinit thread_local StreamScope* innermost_stream_scope = nullptr;

uint8_t& current_device_index(Key backend) {
  return current_device_indices[static_cast<size_t>(backend)];
}

/// The runtime of a device, which is current while this lives.
class Driver {
 public:
  explicit Driver(Device device) : scope_(device), runtime_(find_runtime(device.key())) {}

  explicit operator bool() const { return runtime_ != nullptr; }
  DeviceRuntime* operator->() const { return runtime_; }

 private:
  DeviceScope scope_;
  DeviceRuntime* runtime_;
};

}  // namespace

Stream::Stream(Device device) : device_(device) {
  if (const Driver driver(device); driver) {
    detail::RuntimeRecord& record = *detail::runtime_record(device.key());
    const std::scoped_lock lock(record.pools_mutex);
    auto& [streams, handed_out] = record.pools[record.index_of(device)];
    if (streams.size() < streams_in_pool) {
      streams.push_back(driver->create_stream(device));
    }
    handle_ = streams[handed_out++ % streams_in_pool];
  }
}

bool Stream::query() const {
  const Driver driver(device_);
  return !driver || driver->query_stream(*this);
}

void Stream::synchronize() const {
  if (const Driver driver(device_); driver) {
    driver->synchronize_stream(*this);
  }
}

void Stream::wait_event(const Event& event) const {
  if (event.device_.key() != device_.key()) {
    event.synchronize();
  } else if (event.handle_ != nullptr) {
    Driver(device_)->wait_event(event.handle_, *this);
  }
}

void Stream::wait_stream(Stream other) const {
  if (other != *this) {
    Event event;
    event.record(other);
    wait_event(event);
  }
}

Event::Event(Event&& other) noexcept : Event() { *this = std::move(other); }

Event& Event::operator=(Event&& other) noexcept {
  if (this != &other) {
    release();
    device_ = other.device_;
    handle_ = std::exchange(other.handle_, nullptr);
    recorded_at_ = other.recorded_at_;
    is_recorded_ = std::exchange(other.is_recorded_, false);
    enable_timing_ = other.enable_timing_;
  }
  return *this;
}

Event::~Event() { release(); }

void Event::release() noexcept {
  if (handle_ != nullptr) {
    Driver(device_)->destroy_event(std::exchange(handle_, nullptr));
  }
}

void Event::record(Stream stream) {
  const Driver driver(stream.device());
  if (stream.device() != device_) {  // A driver's event belongs to one device.
    release();
    device_ = stream.device();
  }
  if (driver && handle_ == nullptr) {
    handle_ = driver->create_event(device_, enable_timing_);
  }
  if (handle_ != nullptr) {
    driver->record_event(handle_, stream);
  } else if (enable_timing_) {
    recorded_at_ =
        std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  }
  is_recorded_ = true;
}

bool Event::query() const { return handle_ == nullptr || Driver(device_)->query_event(handle_); }

void Event::synchronize() const {
  if (handle_ != nullptr) {
    Driver(device_)->synchronize_event(handle_);
  }
}

double Event::elapsed_time(const Event& end) const {
  if (!enable_timing_ || !end.enable_timing_) {
    throw ValueError("elapsed_time: an event keeps no time; make both with Event(true)");
  }
  if (!is_recorded_ || !end.is_recorded_) {
    throw ValueError("elapsed_time: an event has not been recorded; call record() on both");
  }
  if (device_ != end.device_) {
    throw ValueError("elapsed_time: the events were recorded on {} and {}, which share no clock",
                     device_, end.device_);
  }
  if (handle_ == nullptr || end.handle_ == nullptr) {
    return static_cast<double>(end.recorded_at_ - recorded_at_) / 1e6;
  }
  synchronize();
  end.synchronize();
  return Driver(device_)->elapsed_time(handle_, end.handle_);
}

void synchronize(Device device) {
  if (const Driver driver(device); driver) {
    driver->synchronize_device(device);
  }
}

Stream current_stream(Device device) {
  for (const StreamScope* scope = innermost_stream_scope; scope != nullptr; scope = scope->outer_) {
    if (scope->stream_.device() == device) {
      return scope->stream_;
    }
  }
  return default_stream(device);
}

Device current_device(Key backend) {
  const Device first(backend);  // Refuses a key that is no backend's.
  return Device(backend, current_device_index(first.key()));
}

DeviceScope::DeviceScope(Device device)
    : backend_(device.key()), outer_index_(current_device_index(backend_)) {
  if (const detail::RuntimeRecord* const record = detail::runtime_record(backend_)) {
    // Even if it is current already, since other users of the driver may have moved it.
    record->runtime->set_device(static_cast<int>(record->index_of(device)));
  }
  current_device_index(backend_) = static_cast<uint8_t>(device.index());
}

DeviceScope::~DeviceScope() {
  const int index =
      std::exchange(current_device_index(backend_), static_cast<uint8_t>(outer_index_));
  if (DeviceRuntime* const runtime = find_runtime(backend_);
      runtime != nullptr && index != outer_index_) {
    runtime->set_device(outer_index_);
  }
}

StreamScope::StreamScope(Stream stream)
    : device_(stream.device()),
      stream_(stream),
      outer_(std::exchange(innermost_stream_scope, this)) {}

StreamScope::~StreamScope() {
  // Scopes that are held in optionals or on the heap may end in any order.
  StreamScope** link = &innermost_stream_scope;
  while (*link != nullptr && *link != this) {
    link = &(*link)->outer_;
  }
  if (*link != nullptr) {
    *link = outer_;
  }
}

}  // namespace strata
