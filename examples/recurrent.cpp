// A recurrent network that is trained through `scan`. It reads a sequence of numbers, and must
// repeat each one three steps later, for which it has to keep them in its state.

#include <strata/strata.h>

using namespace strata;

namespace {

constexpr int64_t delay = 3;
constexpr int64_t width = 32;

struct Network {
  /// `inputs` is [time, batch, 1], and so is the result.
  Tensor operator()(const Tensor& inputs) const {
    const auto step = [&](const Tensor& state, const Tensor& x) {
      const Tensor next = tanh(linear(state, recurrent, bias) + linear(x, input));
      return std::pair(next, linear(next, output));
    };
    return scan(step, zeros({inputs.sym_size(1), width}), inputs).second;
  }

  Tensor input = randn({width, 1}) / 2;
  Tensor recurrent = randn({width, width}) / 8;
  Tensor bias = zeros({width});
  Tensor output = randn({1, width}) / 8;
  static constexpr std::tuple tree_fields{
      Field{"input", &Network::input}, Field{"recurrent", &Network::recurrent},
      Field{"bias", &Network::bias}, Field{"output", &Network::output}};
};

Tensor error_of(const Tensor& outputs, const Tensor& inputs) {
  return square(outputs.slice(0, delay) - inputs.slice(0, 0, -delay)).mean();
}

Tensor sequences(int64_t length) { return rand({length, 32, 1}) * 2 - 1; }

}  // namespace

int main() {
  const Network network;
  for_each_leaf(network, [](const Tensor& parameter) { parameter.requires_grad_(); });
  nn::Adam adam(tree_leaves(network), {.lr = 0.01});
  for (int step = 0; step <= 300; ++step) {
    const Tensor inputs = sequences(20);
    const Tensor loss = error_of(network(inputs), inputs);
    adam.zero_grad();
    loss.backward();
    adam.step();
    if (step % 100 == 0) {
      fmt::print("step {:3}: mean squared error {:.5f}\n", step, loss.item<double>());
    }
  }

  // The loop stays one node, so a graph that was traced on 20 steps runs on 500.
  const auto graph = trace({.symbolic = true}, network, sequences(20));
  const Tensor longer = sequences(500);
  const auto error = error_of(graph(longer), longer).item<double>();
  fmt::print("\n{}\nOn 500 steps: mean squared error {:.5f}\n", graph, error);
  return error < 0.005 ? 0 : 1;
}
