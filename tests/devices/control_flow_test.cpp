// Control flow on the test device, under each transform.
#include "devices/on_device.h"

namespace strata {
namespace {

struct ControlFlow {
  const char* name;
  /// From a [3, 2] tensor to a number.
  Tensor (*function)(const Tensor&);
};

Tensor with_cond(const Tensor& x) {
  return sum(cond(sum(x) > 0, [&] { return sin(x) * x; }, [&] { return x * x * 3; }));
}

Tensor with_while_loop(const Tensor& x) {
  const auto is_small = [](const Tensor& y) { return sum(y * y) < 200; };
  return sum(while_loop(is_small, [&](const Tensor& y) { return (y * 1.5) + x; }, x));
}

/// The counter is on the CPU, wherever `x` is.
Tensor with_counted_loop(const Tensor& x) {
  const auto goes_on = [](const Tensor& i, const Tensor& /*y*/) { return i < 3; };
  const auto body = [&](const Tensor& i, const Tensor& y) { return std::pair(i + 1, tanh(y) * x); };
  return sum(while_loop(goes_on, body, std::pair(zeros({}, DType::int64), x)).second);
}

Tensor with_map(const Tensor& x) {
  const Tensor weight = x[0];
  return sum(map([&](const Tensor& row) { return tanh(row * weight); }, x));
}

Tensor with_scan(const Tensor& x) {
  const auto step = [](const Tensor& carry, const Tensor& row) {
    const Tensor next = tanh(carry + row);
    next.mul_(2);
    return std::pair(next, next * row);
  };
  const auto [last, ys] = scan(step, zeros_like(x[0]), x);
  return sum(last) + sum(ys);
}

Tensor with_checkpoint(const Tensor& x) {
  return sum(checkpoint([](const Tensor& y) { return sin(y) * y; }, x));
}

Tensor flow_input(Device device) {
  return tensor({{0.5, -1.0}, {1.5, 0.25}, {-0.75, 2.0}}, {DType::float64, device});
}

class ControlFlowOnDevice : public ::testing::TestWithParam<ControlFlow> {
 protected:
  Tensor (*const f)(const Tensor&) = GetParam().function;
};

TEST_P(ControlFlowOnDevice, RunsAndIsDifferentiatedByTheTape) {
  expect_cpu_results([&](Device device) {
    const Tensor x = flow_input(device).requires_grad_();
    const Tensor y = f(x);
    y.backward();
    return std::vector{y, x.grad()};
  });
}

TEST_P(ControlFlowOnDevice, RunsUnderGrad) {
  expect_cpu_results([&](Device device) { return std::vector{grad(f)(flow_input(device))}; });
}

TEST_P(ControlFlowOnDevice, RunsUnderJvp) {
  expect_cpu_results([&](Device device) {
    const Tensor x = flow_input(device);
    const auto [y, slope] = jvp(f, x, cos(x));
    return std::vector{y, slope};
  });
}

TEST_P(ControlFlowOnDevice, RunsUnderVmapWithExamplesThatPartWays) {
  expect_cpu_results([&](Device device) {
    const Tensor x = flow_input(device);
    const Tensor batch = stack({x, x * -0.1, x * 3});
    return std::vector{vmap(f)(batch), vmap(grad(f))(batch)};
  });
}

TEST_P(ControlFlowOnDevice, RunsFunctionalizedAndTraced) {
  expect_cpu_results([&](Device device) {
    const Tensor x = flow_input(device);
    return std::vector{functionalize(f)(x), trace(grad(f), x)(x)[0]};
  });
}

INSTANTIATE_TEST_SUITE_P(
    Backends, ControlFlowOnDevice,
    ::testing::Values(ControlFlow{"Cond", with_cond}, ControlFlow{"WhileLoop", with_while_loop},
                      ControlFlow{"CountedLoop", with_counted_loop}, ControlFlow{"Map", with_map},
                      ControlFlow{"Scan", with_scan}, ControlFlow{"Checkpoint", with_checkpoint}),
    [](const auto& test) { return test.param.name; });

TEST(ControlFlowDevices, ALoopCarriesANumberBesideADevicesTensor) {
  const auto goes_on = [](SymInt i, const Tensor& /*y*/) { return i < 3; };
  const auto body = [](SymInt i, const Tensor& y) { return std::pair(i + 1, y * 2); };
  const Tensor x = tensor({1.0, 2.0}, test_device()).requires_grad_();
  const auto [count, y] = while_loop(goes_on, body, std::pair(SymInt(0), x));
  sum(y).backward();
  EXPECT_EQ(count.guard(), 3);
  EXPECT_THAT(y, IsOnDeviceAndClose(tensor({8.0, 16.0})));
  EXPECT_THAT(x.grad(), IsOnDeviceAndClose(tensor({8.0, 8.0})));
}

TEST(ControlFlowDevices, BackwardDrawsTheNumbersThatForwardDrewThere) {
  const auto dropped = [](const Tensor& row) { return dropout(row, 0.5, true); };
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    return std::pair(carry + dropped(row), std::tuple());
  };
  // Each is linear in a tensor of ones, so its result is the sum of its gradient's rows.
  const std::vector<std::function<Tensor(const Tensor&)>> functions = {
      [&](const Tensor& x) { return sum(checkpoint(dropped, x), 0); },
      [&](const Tensor& x) { return sum(map(dropped, x), 0); },
      [&](const Tensor& x) { return scan(step, zeros_like(x[0]), x).first; }};
  for (const auto& function : functions) {
    const Tensor x = ones({3, 40}, test_device()).requires_grad_();
    const Tensor y = function(x);
    sum(y).backward();
    EXPECT_THAT(sum(x.grad(), 0), IsOnDeviceAndClose(y));
    EXPECT_GT(sum(x.grad() == 0).item<int64_t>(), 0);
  }
}

}  // namespace
}  // namespace strata
