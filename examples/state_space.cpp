// A selective state-space layer that is trained through `associative_scan`. It reads a sequence of
// numbers, a few of which are marked, and must give at each step the last one that was. Its state
// follows h[t] = keep[t] * h[t - 1] + add[t], and two such steps make one of the same form. So all
// the states of a sequence take a logarithmic number of calls, and not one for each step.

#include <strata/strata.h>

using namespace strata;

namespace {

constexpr int64_t width = 8;

/// The step h -> keep * h + add.
using Step = std::pair<Tensor, Tensor>;

Step compose(const Step& first, const Step& second) {
  return {first.first * second.first, (second.first * first.second) + second.second};
}

struct Layer {
  /// `inputs` is [batch, time, 2], and each half of the result is [batch, time, width].
  [[nodiscard]] Step steps(const Tensor& inputs) const {
    const Tensor keep = sigmoid(linear(inputs, gate, gate_bias));
    return {keep, (1 - keep) * linear(inputs, input)};
  }

  Tensor operator()(const Tensor& inputs) const {
    return linear(associative_scan(compose, steps(inputs), {.dim = 1}).second, output);
  }

  /// The same one step at a time, as when the inputs arrive one by one.
  [[nodiscard]] Tensor step_by_step(const Tensor& inputs) const {
    const auto advance = [](const Tensor& state, const Step& step) {
      const Tensor next = (step.first * state) + step.second;
      return std::pair(next, next);
    };
    const Tensor start = zeros({inputs.sym_size(0), width});
    return linear(scan(advance, start, steps(inputs), {.dim = 1}).second, output);
  }

  Tensor gate = randn({width, 2}) / 2;
  Tensor gate_bias = ones({width});
  Tensor input = randn({width, 2}) / 2;
  Tensor output = randn({1, width}) / 4;
  static constexpr std::tuple tree_fields{
      Field{"gate", &Layer::gate}, Field{"gate_bias", &Layer::gate_bias},
      Field{"input", &Layer::input}, Field{"output", &Layer::output}};
};

/// Numbers with their marks, and the last marked number at each step, or 0 before the first.
std::pair<Tensor, Tensor> sequences(int64_t length) {
  const Tensor numbers = (rand({16, length, 1}) * 2) - 1;
  const Tensor marks = (rand({16, length, 1}) < 0.15).to(DType::float32);
  const Step exact(1 - marks, marks * numbers);
  return {cat({numbers, marks}, 2), associative_scan(compose, exact, {.dim = 1}).second};
}

}  // namespace

int main() {
  const Layer layer;
  for_each_leaf(layer, [](const Tensor& parameter) { parameter.requires_grad_(); });
  nn::Adam adam(tree_leaves(layer), {.lr = 0.1});
  for (int step = 0; step <= 150; ++step) {
    const auto [inputs, targets] = sequences(32);
    const Tensor loss = mse_loss(layer(inputs), targets);
    adam.zero_grad();
    loss.backward();
    adam.step();
    if (step % 50 == 0) {
      fmt::print("step {:3}: mean squared error {:.5f}\n", step, loss.item<double>());
    }
  }

  // The scan stays one node, so a graph that was traced on 32 steps runs on 1000.
  const auto graph = trace({.symbolic = true}, layer, sequences(32).first);
  const auto [inputs, targets] = sequences(1000);
  const Tensor outputs = graph(inputs);
  const auto error = mse_loss(outputs, targets).item<double>();
  const auto gap = abs(outputs - layer.step_by_step(inputs)).max().item<double>();
  fmt::print("\n{}\nOn 1000 steps: mean squared error {:.5f}, and {:.1e} from a plain recurrence\n",
             graph, error, gap);
  return error < 0.01 && gap < 1e-4 ? 0 : 1;
}
