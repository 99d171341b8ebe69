// RMSprop and L-BFGS on the test device.
#include "devices/on_device.h"

namespace strata {
namespace {

/// Takes a step on the CPU, and two more after a move to `device`.
template <class O, class Options>
void expect_optimizer_follows(const Options& options) {
  expect_cpu_results(
      [&](Device device) {
        manual_seed(1);
        nn::Linear layer(3, 2, {.dtype = DType::float64});
        const Tensor x = randn({8, 3}, DType::float64);
        O optimizer(layer.parameters(), options);
        const auto closure = [&] {
          optimizer.zero_grad();
          Tensor loss = mean(square(tanh(layer(x.to(layer.weight.device()))) - 0.5));
          loss.backward();
          return loss;
        };
        optimizer.step(closure);
        layer.to(device);
        optimizer.step(closure);
        optimizer.load_state_dict(optimizer.state_dict());
        optimizer.step(closure);
        return layer.parameters();
      },
      Tolerance{1e-7, 1e-7});
}

TEST(OptimizersOnDevice, RMSpropStepsAsOnTheCpu) {
  expect_optimizer_follows<nn::RMSprop>(nn::RMSpropOptions{.momentum = 0.5, .centered = true});
}

TEST(OptimizersOnDevice, LBFGSStepsAsOnTheCpu) {
  expect_optimizer_follows<nn::LBFGS>(
      nn::LBFGSOptions{.max_iter = 3, .line_search_fn = nn::LineSearch::strong_wolfe});
}

}  // namespace
}  // namespace strata
