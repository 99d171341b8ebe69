// Trains a 784-256-256-10 network on Fashion-MNIST, with an activation that is defined here as an
// operator, and shows schema-check passing an honest kernel and catching one that lies. It
// ends by taking the network through a .pt2 file.

#include <strata/strata.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "check_export.h"
#include "fashion_data.h"
#include "progress_bar.h"

using namespace strata;

namespace {

constexpr int epochs = 6;
constexpr int64_t batch_size = 128;
constexpr double first_rate = 2e-3;
constexpr float leak = 0.1F;

using Activation = TypedOp<Tensor(const Tensor&)>;

void leaky_cpu(const Tensor& x, Tensor& out) {
  const Tensor dense = x.contiguous();
  std::ranges::transform(dense.span<const float>(), out.data<float>(),
                         [](float value) { return std::max(value, leak * value); });
}

Activation define_leaky(Library& lib) {
  return lib.define<Tensor(const Tensor&)>("leaky(Tensor x) -> Tensor")
      .shape(same_as_input)
      .kernel(Key::cpu, leaky_cpu)
      .vjp([](const Tensor& grad, const Tensor& x) { return where(x > 0, grad, grad * leak); });
}

nn::Linear dense(int64_t inputs, int64_t outputs) {
  nn::Linear layer(inputs, outputs);
  nn::init::kaiming_normal_(layer.weight, {.nonlinearity = nn::init::Nonlinearity::linear});
  nn::init::zeros_(layer.bias);
  return layer;
}

void train_checked_step(nn::Sequential& network, nn::Adam& adam, const fashion::Examples& data) {
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  fashion::train_step(network, adam, nn::DataLoader(data, {.batch_size = batch_size}).next());
  fmt::print(
      "The first step ran under schema-check: {} calls, {} declared writes, no violation.\n\n",
      checker.ops().size(), checker.mutated().size());
}

/// Says whether schema-check caught it.
bool show_a_lying_kernel(Library& lib) {
  const auto sloppy = lib.define<Tensor(const Tensor&)>("sloppy_leaky(Tensor x) -> Tensor")
                          .kernel(Key::cpu, [](const Tensor& x) {
                            Tensor scratch = x;  // Another handle on the argument, not a copy.
                            leaky_cpu(x, scratch);
                            return scratch.clone();
                          });
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  try {
    sloppy(tensor({1.0, -2.0}));
  } catch (const SchemaViolation& violation) {
    fmt::print("A kernel that overwrites its argument is caught:\n  {}\n\n", violation.what());
    return true;
  }
  return false;
}

void train(nn::Sequential& network, nn::Adam& adam, const fashion::Examples& data) {
  nn::DataLoader loader(data, {.batch_size = batch_size, .shuffle = true});
  nn::Schedule schedule(adam, nn::curves::linear(epochs * loader.size(), 1, 0));
  while (loader.epoch() < epochs) {
    const ProgressBar bar(fmt::format("epoch {}/{}", loader.epoch() + 1, epochs), loader.size());
    double total_loss = 0;
    for (int done = 0; const fashion::Examples& batch : loader) {
      total_loss += fashion::train_step(network, adam, batch);
      schedule.step();
      ++done;
      bar.show(done, fmt::format("loss {:.4f}", total_loss / done));
    }
  }
}

void run(const std::filesystem::path& folder) {
  const auto start = std::chrono::steady_clock::now();
  const fashion::Examples training = fashion::load_examples(folder, "train");
  const fashion::Examples test = fashion::load_examples(folder, "t10k");

  Library lib("demo");
  const Activation leaky = define_leaky(lib);
  // In braces, the layers draw their weights from left to right with any compiler.
  nn::Sequential network{nn::Flatten(),   dense(784, 256),   nn::Lambda(leaky),
                         dense(256, 256), nn::Lambda(leaky), dense(256, 10)};
  nn::Adam adam(network.parameters(), {.lr = first_rate});

  train_checked_step(network, adam, training);
  if (!show_a_lying_kernel(lib)) {
    throw Error("schema-check missed the lying kernel");
  }
  train(network, adam, training);

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("\nTest accuracy: {:.2f}% on {} images, after {:.1f} s\n",
             100 * fashion::accuracy(network, test), test.second.numel(), elapsed.count());

  const Tensor x = test.first.slice(0, 0, batch_size);
  check_export(network, export_program(network, {.dynamic = {{x, 0, "batch"}}}, x), {test.first});
}

}  // namespace

int main(int argc, char** argv) { return fashion::run_program(argc, argv, run); }
