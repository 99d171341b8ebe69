#pragma once

#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata/testing/test_device.h>

#include <vector>

#include "support.h"

namespace strata {

/// The values of `on_cpu`, on the test device.
inline auto IsOnDeviceAndClose(const Tensor& on_cpu,
                               std::optional<Tolerance> tolerance = std::nullopt) {
  return ::testing::AllOf(::testing::Property("device", &Tensor::device, test_device()),
                          IsClose(on_cpu, tolerance));
}

/// Runs `program`, which gives tensors on the device that it is told, there and on the CPU.
template <class Program>
void expect_cpu_results(const Program& program, std::optional<Tolerance> tolerance = std::nullopt) {
  const std::vector<Tensor> expected = program(Device());
  const std::vector<Tensor> actual = program(test_device());
  ASSERT_EQ(actual.size(), expected.size());
  ASSERT_FALSE(actual.empty());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_THAT(actual[i], IsOnDeviceAndClose(expected[i], tolerance)) << "result " << i;
  }
}

/// Counts the calls for which the host must wait for a device: they take its tensors, and give a
/// number or a CPU tensor.
struct HostReadCounter final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    bool takes_device_tensor = false;
    for_each_tensor(args, [&](const Tensor& x) { takes_device_tensor |= !x.device().is_cpu(); });
    for (const Value& result : results) {
      const bool is_on_host =
          result.is_number() || (result.is_tensor() && result.as<Tensor>().device().is_cpu());
      reads += takes_device_tensor && is_on_host ? 1 : 0;
    }
    return results;
  }

  int reads = 0;
};

}  // namespace strata
