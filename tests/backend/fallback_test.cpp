#include <strata/strata.h>
#include <strata/testing/test_device.h>
#include <gtest/gtest.h>
using namespace strata;
TEST(Smoke, Works) {
  const Device d = test_device();
  const FallbackCounter counter;
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}}, d);
  const Tensor y = tanh(mm(x, x.t()) * 0.01 + 1);
  fmt::print("{} {} {}\n", y.to(Device()), y.sum().item(), counter.counts().size());
}
