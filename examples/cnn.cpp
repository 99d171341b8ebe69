// Trains a small convolutional network with batch norm on Fashion-MNIST, and exports it.

#include <strata/strata.h>

#include <filesystem>

#include "check_export.h"
#include "fashion_data.h"
#include "narrow_weights.h"
#include "progress_bar.h"

using namespace strata;

namespace {

constexpr int epochs = 3;

/// Halves the height and the width. Pooling first leaves the norm a quarter of the work.
nn::Sequential stage(int64_t in_channels, int64_t out_channels) {
  return nn::Sequential{
      std::pair("conv", nn::Conv2d(in_channels, out_channels, 3, {.padding = 1, .bias = false})),
      std::pair("pool", nn::MaxPool2d(2)), std::pair("norm", nn::BatchNorm2d(out_channels)),
      std::pair("act", nn::ReLU())};
}

nn::Sequential head(int64_t features) {
  return nn::Sequential{std::pair("flatten", nn::Flatten()),
                        std::pair("hidden", nn::Linear(features, 128)),
                        std::pair("norm", nn::BatchNorm1d(128)), std::pair("act", nn::ReLU()),
                        std::pair("scores", nn::Linear(128, 10))};
}

void train(nn::Sequential& model, const fashion::Examples& data) {
  nn::DataLoader loader(data, {.batch_size = 128, .shuffle = true});
  nn::AdamW optimizer(model.parameters(), {.lr = 5e-3, .weight_decay = 0.05});
  const int64_t steps = epochs * loader.size();
  nn::Schedule schedule(optimizer, nn::curves::one_cycle(steps),
                        nn::curves::one_cycle_momentum(steps));
  const auto train_step = compile([&](const fashion::Examples& batch) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy_loss(model(batch.first), batch.second);
    loss.backward();
    optimizer.step();
    schedule.step();
    return loss;
  });
  while (loader.epoch() < epochs) {
    const ProgressBar bar(fmt::format("epoch {}/{}", loader.epoch() + 1, epochs), loader.size());
    double total_loss = 0;
    for (int done = 0; const fashion::Examples& batch : loader) {
      total_loss += train_step(batch).item<double>();
      ++done;
      bar.show(done, fmt::format("loss {:.4f}", total_loss / done));
    }
  }
}

void run(const std::filesystem::path& folder) {
  const fashion::Examples training = fashion::load_examples(folder, "train");
  const fashion::Examples test = fashion::load_examples(folder, "t10k");

  nn::Sequential model{std::pair("stage1", stage(1, 16)), std::pair("stage2", stage(16, 32)),
                       std::pair("head", head(int64_t{32} * 7 * 7))};
  train(model, training);
  fmt::print("\nTest accuracy: {:.2f}% on {} images\n", 100 * fashion::accuracy(model, test),
             test.second.numel());

  const auto first = [&](int64_t count) { return test.first.slice(0, 0, count); };
  const Tensor x = first(8);
  const ExportedProgram program = export_program(model, {.dynamic = {{x, 0, "batch"}}}, x);
  check_export(model, program, {x, first(1), first(100)});
  show_narrow_weights(program, [&](nn::AnyModule& narrow) {
    return fmt::format("{:.2f}%", 100 * fashion::accuracy(narrow, test));
  });
}

}  // namespace

int main(int argc, char** argv) { return fashion::run_program(argc, argv, run); }
