#pragma once

#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata/testing/test_device.h>

#include <cmath>

#include "support.h"

namespace strata {

inline Tensor host(const Tensor& tensor) { return tensor.to(Device()); }

inline bool is_poisoned(const Tensor& on_host) {
  return std::ranges::all_of(on_host.to_vector<float>(), [](float x) { return std::isnan(x); });
}

/// How much `counter` rises while `work` runs.
template <class Work>
int64_t rise_of(int64_t TestDeviceStats::* counter, const Work& work) {
  const TestDeviceStats before = test_device_stats();
  work();
  return test_device_stats().*counter - before.*counter;
}

template <class Work>
int64_t waits_in(const Work& work) {
  return rise_of(&TestDeviceStats::host_synchronizations, work);
}

/// Starts with idle streams and empty caches, and leaves no tensor on the device.
class OnTestDevice : public ::testing::Test {
 protected:
  OnTestDevice() { settle(); }
  ~OnTestDevice() override {
    settle();
    EXPECT_EQ(memory_stats(gpu).bytes_in_use, 0U);
    EXPECT_EQ(memory_stats(gpu).bytes_cached, 0U);
  }

  Device gpu = test_device(0);
  Device peer = test_device(1);
  /// Schema-check copies arguments to the host, which would hide a missing wait.
  CleanStateScope without_modes;

 private:
  void settle() const {
    empty_cache(gpu);
    empty_cache(peer);
  }
};

}  // namespace strata
