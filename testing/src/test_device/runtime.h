#pragma once

#include <strata/core/device_runtime.h>
#include <strata/core/tensor.h>
#include <strata/testing/test_device.h>

#include <array>
#include <map>

#include "queues.h"

namespace strata::test_backend {

/// What new memory is filled with.
inline constexpr int poison = 0xFF;

/// The test device's driver. The addresses that it hands out are mapped without access, and stand
/// for host memory that only its queues touch.
class Runtime final : public DeviceRuntime {
 public:
  static constexpr int devices = 2;

  [[nodiscard]] int device_count() const override { return devices; }
  void set_device(int index) noexcept override;

  void* allocate(size_t bytes, Device device) override;
  void free(void* buffer, size_t bytes, Device device) noexcept override;
  void* allocate_pinned(size_t bytes) override;
  void copy(void* to, Device to_device, const void* from, Device from_device, size_t bytes,
            Stream stream) override;
  bool copy_strided(const Tensor& to, const Tensor& from, Stream stream) override;

  void* create_stream(Device device) override;
  bool query_stream(Stream stream) override;
  void synchronize_stream(Stream stream) override;
  void synchronize_device(Device device) override;

  void* create_event(Device device, bool enable_timing) override;
  void destroy_event(void* event) noexcept override;
  void record_event(void* event, Stream stream) override;
  void wait_event(void* event, Stream stream) override;
  bool query_event(void* event) override;
  void synchronize_event(void* event) override;
  double elapsed_time(void* start, void* end) override;

  /// Throws ValueError unless the stream's device is current, as a driver would.
  [[nodiscard]] Queue& queue_of(Stream stream);
  void launch(Stream stream, std::function<void()> kernel);

  /// The host memory behind an address. Throws DataAccessError unless `device` has those bytes.
  [[nodiscard]] std::byte* resolve(const void* address, size_t bytes, Device device);
  /// A CPU storage over the memory behind `storage`. Like a kernel's pointer, it keeps nothing
  /// alive.
  [[nodiscard]] Storage resolve(const Storage& storage);

  [[nodiscard]] TestDeviceStats stats();
  size_t set_capacity(size_t bytes);

 private:
  struct Segment {
    Device device;
    std::byte* memory;
    size_t bytes;
  };

  void count(int64_t TestDeviceStats::* counter, size_t amount = 1);

  std::mutex mutex_;
  std::map<const std::byte*, Segment> segments_;
  std::array<size_t, devices> bytes_allocated_{};
  size_t capacity_ = SIZE_MAX;
  std::deque<Queue> queues_;
  std::array<Queue*, devices> default_queues_{};
  TestDeviceStats stats_;
};

}  // namespace strata::test_backend
