#pragma once

#include <strata/core/device.h>

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

// Order and waiting on devices that run work after the call has returned. On CPU, and on a backend
// without a runtime, work is done when its call returns, so nothing here waits.
namespace strata {

class Event;

/// A queue of work on one device, which runs in order. Two streams are ordered only by events.
/// It is a plain value, and stays valid for the life of the process.
class Stream {
 public:
  /// The CPU's.
  constexpr Stream() = default;

  /// A side stream of `device`. Each device has a pool of 32, which are handed out in turn.
  explicit Stream(Device device);

  /// Adopts a stream that the driver made elsewhere. It must never be destroyed.
  constexpr Stream(Device device, void* handle) : device_(device), handle_(handle) {}

  [[nodiscard]] constexpr Device device() const { return device_; }
  /// What `DeviceRuntime::create_stream` gave. Null for the device's default stream.
  [[nodiscard]] constexpr void* handle() const { return handle_; }

  /// Whether all of its work so far is done.
  [[nodiscard]] bool query() const;
  /// Blocks this thread until it is.
  void synchronize() const;

  /// Has its later work wait for `event`. This thread does not wait, unless the event is another
  /// backend's.
  void wait_event(const Event& event) const;
  /// Has its later work wait for the work that `other` has now.
  void wait_stream(Stream other) const;

  friend constexpr bool operator==(Stream, Stream) = default;

 private:
  Device device_;
  void* handle_ = nullptr;
};

/// A point in a stream, which is *complete* once the work before it is done. One that has not been
/// recorded is complete.
class Event {
 public:
  explicit Event(bool enable_timing = false) : enable_timing_(enable_timing) {}
  Event(Event&& other) noexcept;
  Event& operator=(Event&& other) noexcept;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  /// Moves it to the present end of `stream`. Waits that were set up earlier keep the old point.
  void record(Stream stream);

  [[nodiscard]] bool query() const;
  /// Blocks this thread until it is complete.
  void synchronize() const;

  /// The milliseconds from this event to `end`, for both of which it waits. Throws ValueError
  /// unless both have timing enabled and were recorded on one device.
  [[nodiscard]] double elapsed_time(const Event& end) const;

 private:
  friend Stream;

  void release() noexcept;

  Device device_;
  /// Null where work is never pending. The host's clock then keeps the time.
  void* handle_ = nullptr;
  /// On the steady clock, in nanoseconds. <chrono> would slow every file that includes this.
  int64_t recorded_at_ = 0;
  bool is_recorded_ = false;
  bool enable_timing_;
};

/// Blocks this thread until every stream of `device` has done its work so far.
void synchronize(Device device);

[[nodiscard]] constexpr Stream default_stream(Device device) { return {device, nullptr}; }

/// Where this thread's calls on `device` are enqueued: the stream of its innermost `StreamScope`
/// for that device, or else the default one.
[[nodiscard]] Stream current_stream(Device device);

/// How many devices `backend` has. It is 1 without a runtime.
[[nodiscard]] int device_count(Key backend);

/// The device of `backend` that this thread's driver calls go to. It starts as number 0.
[[nodiscard]] Device current_device(Key backend);

/// Makes `device` its backend's current one on this thread while it lives. Throws ValueError if the
/// backend's runtime has no such device.
class [[nodiscard]] DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  Key backend_;
  int outer_index_;
};

/// Makes `stream`, and its device, current on this thread while it lives.
class [[nodiscard]] StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  friend Stream current_stream(Device device);

  DeviceScope device_;
  Stream stream_;
  StreamScope* outer_;
};

}  // namespace strata

#pragma GCC visibility pop
