#include <strata/strata.h>

#include <cstdio>
#include <string_view>

using namespace strata;

// Trains a model, and takes it through a file, so that every library beneath Strata is needed.
int main() {
  const Tensor x = randn({256, 4});
  const Tensor y = sin(x.sum(1, true));
  nn::Sequential model{nn::Linear(4, 64), nn::Tanh(), nn::Linear(64, 1)};
  nn::Adam optimizer(model.parameters(), {.lr = 0.02});
  for (int step = 0; step < 300; ++step) {
    optimizer.zero_grad();
    mse_loss(model(x), y).backward();
    optimizer.step();
  }

  save_program(export_program(model, {}, x), "trained.pt2");
  const auto loss = mse_loss(load_program("trained.pt2")(x), y).item<double>();
  std::remove("trained.pt2");
  fmt::print("Strata {}: loss {:.5f}\n", version(), loss);
  return loss < 0.05 && std::string_view(version()) == STRATA_VERSION ? 0 : 1;
}
