#pragma once

#include <strata/core/device.h>

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

// A pretended GPU that turns the mistakes of asynchronous code into failures, on every run.
//
// - Reading its memory on the host is a segmentation fault.
// - Each stream has a thread, which holds work back until something waits for it. So work that
//   nobody waited for has not run.
// - New memory, and new pinned memory, is filled with 0xFF: NaN, or -1.
//
// `add`, `sub`, `mul`, `div`, `relu`, `mm`, `addmm`, `fill_` and copies are enqueued. Every other
// operator goes through `cpu_fallback`, which waits for the current stream.
namespace strata {

/// "test:0" or "test:1". The first call registers the backend. Throws ValueError for another index.
[[nodiscard]] Device test_device(int index = 0);

/// Totals for both devices since the process began.
struct TestDeviceStats {
  /// How often a thread has waited for a stream, an event or a device.
  int64_t host_synchronizations = 0;
  int64_t kernels = 0;
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  /// Calls of the driver's allocator, as opposed to the caching one.
  int64_t segments_allocated = 0;
};

[[nodiscard]] TestDeviceStats test_device_stats();

/// Sets how much memory each device has, which is unbounded at first. Returns the previous amount.
size_t set_test_device_capacity(size_t bytes);

}  // namespace strata

#pragma GCC visibility pop
