// A physics-informed network. It sees no data, only the equation of a damped spring,
//
//     u'' + 2 u' + 17 u = 0,   u(0) = 1,   u'(0) = -1,
//
// and is then compared with the exact solution, exp(-t) cos(4 t).

#include <strata/strata.h>

#include <array>

using namespace strata;

namespace {

constexpr int64_t width = 32;
constexpr int steps = 2000;

using Weights = std::array<Tensor, 5>;

/// The position at one time. Its form meets both initial conditions, whatever the weights.
Tensor position(const Weights& w, const Tensor& t) {
  const Tensor hidden = tanh(linear(tanh(w[0] * t + w[1]), w[2], w[3]));
  return 1 - t + t * t * dot(w[4], hidden);
}

Tensor residual(const Weights& w, const Tensor& t) {
  const auto speed = grad<1>(position);
  return grad<1>(speed)(w, t) + 2 * speed(w, t) + 17 * position(w, t);
}

}  // namespace

int main() {
  const Weights weights =
      tree_map([](const Tensor& each) { return each.requires_grad_(); },
               Weights{randn({width}) * 2, randn({width}), randn({width, width}) / 6,
                       zeros({width}), randn({width}) / 6});
  const VmapOptions over_times{.in_dims = {none, 0}};
  const Tensor times = arange(33) / 32.0;

  nn::Adam adam(tree_leaves(weights), {.lr = 0.02});
  nn::Schedule schedule(adam, nn::curves::linear(steps, 1, 0));
  const auto train_step = compile([&] {
    adam.zero_grad();
    square(vmap(residual, over_times)(weights, times)).mean().backward();
    adam.step();
    schedule.step();
  });
  for (int step = 0; step < steps; ++step) {
    train_step();
  }

  const Tensor t = arange(201) / 200.0;
  const Tensor exact = exp(-t) * cos(4 * t);
  const auto error = max(abs(vmap(position, over_times)(weights, t) - exact)).item<double>();
  fmt::print("Largest error against the exact solution on [0, 1]: {:.5f}\n", error);
  return error < 0.01 ? 0 : 1;
}
