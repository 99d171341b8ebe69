#pragma once

#include <strata/core/stream.h>

#include <cstddef>

#pragma GCC visibility push(default)

namespace strata {

class Tensor;

/// A backend's driver, as Strata sees it. `register_backend` builds streams, caching allocators and
/// copies on it. Any thread may call it, and the device that a call is about is current.
class DeviceRuntime {
 public:
  DeviceRuntime() = default;
  DeviceRuntime(const DeviceRuntime&) = delete;
  DeviceRuntime& operator=(const DeviceRuntime&) = delete;
  virtual ~DeviceRuntime() = default;

  /// Asked once, when the backend is registered.
  [[nodiscard]] virtual int device_count() const = 0;
  /// For a driver that has a current device on each thread.
  virtual void set_device(int /*index*/) noexcept {}

  /// Memory at a multiple of `storage_alignment`, or null if there is none. Strata asks for large
  /// segments, which it cuts up itself, and frees one only when no work uses it.
  [[nodiscard]] virtual void* allocate(size_t bytes, Device device) = 0;
  virtual void free(void* buffer, size_t bytes, Device device) noexcept = 0;

  /// The same for page-locked host memory. By default it is ordinary memory.
  [[nodiscard]] virtual void* allocate_pinned(size_t bytes);
  virtual void free_pinned(void* buffer, size_t bytes) noexcept;

  /// Enqueues a copy of at least one byte. One side may be the host, pinned or not, and two sides
  /// may be different devices. The two do not overlap, and stay valid until the copy is done.
  virtual void copy(void* to, Device to_device, const void* from, Device from_device, size_t bytes,
                    Stream stream) = 0;

  /// Enqueues a kernel that copies and converts the elements of `from` to `to`. They have one shape
  /// and one device, and any strides and dtypes. If it returns false, as it does by default, Strata
  /// makes do with `copy` and the host.
  [[nodiscard]] virtual bool copy_strided(const Tensor& /*to*/, const Tensor& /*from*/,
                                          Stream /*stream*/) {
    return false;
  }

  /// A stream that is never destroyed. Null stands for the default stream, which each device has.
  [[nodiscard]] virtual void* create_stream(Device device) = 0;
  [[nodiscard]] virtual bool query_stream(Stream stream) = 0;
  virtual void synchronize_stream(Stream stream) = 0;
  virtual void synchronize_device(Device device) = 0;

  [[nodiscard]] virtual void* create_event(Device device, bool enable_timing) = 0;
  /// The event need not be complete, and streams may still wait for it.
  virtual void destroy_event(void* event) noexcept = 0;
  virtual void record_event(void* event, Stream stream) = 0;
  /// Has `stream`, of any of the backend's devices, wait for the event's latest record so far.
  virtual void wait_event(void* event, Stream stream) = 0;
  [[nodiscard]] virtual bool query_event(void* event) = 0;
  virtual void synchronize_event(void* event) = 0;
  /// In milliseconds, between two events that are complete.
  [[nodiscard]] virtual double elapsed_time(void* start, void* end) = 0;
};

/// The base for a driver whose work is done when its calls return. It has no streams or events.
class SynchronousRuntime : public DeviceRuntime {
 public:
  void* create_stream(Device /*device*/) final { return nullptr; }
  bool query_stream(Stream /*stream*/) final { return true; }
  void synchronize_stream(Stream /*stream*/) final {}
  void synchronize_device(Device /*device*/) final {}
  void* create_event(Device /*device*/, bool /*enable_timing*/) final { return nullptr; }
  void destroy_event(void* /*event*/) noexcept final {}
  void record_event(void* /*event*/, Stream /*stream*/) final {}
  void wait_event(void* /*event*/, Stream /*stream*/) final {}
  bool query_event(void* /*event*/) final { return true; }
  void synchronize_event(void* /*event*/) final {}
  double elapsed_time(void* /*start*/, void* /*end*/) final { return 0; }
};

/// Null for CPU, and for a backend that has none.
[[nodiscard]] DeviceRuntime* find_runtime(Key backend);

}  // namespace strata

#pragma GCC visibility pop
