#pragma once

#include <strata/strata.h>

namespace strata {

/// A job whose checkpoint has every kind of part, each of which bears on the next step. Releases'
/// saved files were made from it, so it must not change.
struct TrainingRun {
  /// A part of the user's own.
  struct Tally {
    [[nodiscard]] TensorMap state_dict() const { return {{"total", total}}; }
    void load_state_dict(const TensorMap& state) { total = state.at("total").clone(); }
    Tensor total = zeros({});
  };

  explicit TrainingRun(uint64_t seed) : seeded((manual_seed(seed), true)), noise(seed + 1) {
    adam.add_group(model.child("1").parameters(), {.lr = 0.02, .weight_decay = 0.1});
  }

  /// Gives the loss.
  double step() {
    const auto [x, y] = loader.next();
    const Tensor loss = mse_loss(model(x + (0.1 * randn_like(x, {}, noise))), y);
    model.zero_grad();
    loss.backward();
    for (nn::Optimizer* const optimizer : std::array<nn::Optimizer*, 3>{&adam, &adamw, &sgd}) {
      optimizer->step();
    }
    schedule.step();
    plateau.step(static_cast<double>(++steps));  // It never improves.
    tally.total = tally.total + loss.detach();
    best = std::min(best, loss.item<double>());
    return loss.item<double>();
  }

  [[nodiscard]] nn::Checkpoint checkpoint() {
    return {{"model", model},   {"adam", adam},         {"adamw", adamw},
            {"sgd", sgd},       {"schedule", schedule}, {"plateau", plateau},
            {"loader", loader}, {"noise", noise},       {"random", default_generator()},
            {"steps", steps},   {"best", best},         {"tally", tally}};
  }

  bool seeded;
  Generator noise;
  // The first layer has no bias: batch norm would leave it a gradient of rounding errors.
  nn::Sequential model{nn::Linear(3, 4, {.bias = false}),
                       nn::BatchNorm1d(4),
                       nn::Tanh(),
                       nn::Dropout(0.25),
                       nn::Linear(4, 4),
                       nn::Linear(4, 2)};
  nn::Adam adam{model.child("0").parameters(), {.lr = 0.01, .amsgrad = true}};
  nn::AdamW adamw{model.child("4").parameters(), {.lr = 0.03}};
  nn::SGD sgd{model.child("5").parameters(), {.lr = 0.1, .momentum = 0.9, .nesterov = true}};
  nn::Schedule schedule{adamw, nn::curves::one_cycle(20), nn::curves::one_cycle_momentum(20)};
  nn::ReduceLROnPlateau plateau{sgd, {.factor = 0.5, .patience = 2, .cooldown = 1}};
  nn::DataLoader<std::pair<Tensor, Tensor>> loader{
      {sin(arange(54.0)).view({18, 3}), cos(arange(36.0)).view({18, 2})},
      {.batch_size = 6, .shuffle = true}};
  Tally tally;
  int64_t steps = 0;
  double best = 1e9;
};

}  // namespace strata
