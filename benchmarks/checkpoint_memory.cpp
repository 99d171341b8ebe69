// The memory that a training step of a stack of ResNet blocks takes, with and without `checkpoint`.
// Each way runs in a process of its own, whose peak resident size tells what it took.

#include <strata/strata.h>

#include <chrono>

#include "peak_memory.h"

using namespace strata;

namespace {

constexpr int64_t depth = 16;
constexpr int64_t batch = 32;
constexpr int64_t channels = 32;
constexpr int64_t side = 32;

struct Block : nn::Module<Block> {
  static nn::Conv2d conv() { return {channels, channels, 3, {.padding = 1, .bias = false}}; }

  nn::Conv2d& conv1 = add_module("conv1", conv());
  nn::BatchNorm2d& norm1 = add_module("norm1", nn::BatchNorm2d(channels));
  nn::Conv2d& conv2 = add_module("conv2", conv());
  nn::BatchNorm2d& norm2 = add_module("norm2", nn::BatchNorm2d(channels));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return relu(norm2(conv2(relu(norm1(conv1(x))))) + x);
  }
};

using Way = std::function<Tensor(Block&, const Tensor&)>;

void measure(const char* name, const Way& way) {
  std::array<Block, depth> blocks;
  const auto step = [&](int64_t count) {
    Tensor y = randn({count, channels, side, side});
    for (Block& block : blocks) {
      y = way(block, y);
    }
    mean(y * y).backward();
  };
  step(1);  // Loads the code and starts the threads, which every way needs alike.
  const double before = peak_megabytes();
  step(batch);
  const auto start = std::chrono::steady_clock::now();
  step(batch);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  fmt::print("{:<34}{:>8.1f} MB{:>8.2f} s\n", name, peak_megabytes() - before, time.count());
}

bool is_convolution(const Op& op, Arguments /*args*/) { return op.name() == "aten::convolution"; }

}  // namespace

int main() {
  fmt::print("{} blocks on {} images of [{}, {}, {}], forward and backward.\n", depth, batch,
             channels, side, side);
  const std::vector<std::pair<const char*, Way>> ways = {
      {"plain", [](Block& block, const Tensor& x) { return block(x); }},
      {"checkpoint", [](Block& block, const Tensor& x) { return checkpoint(block, x); }},
      {"checkpoint, keeping convolutions", [](Block& block, const Tensor& x) {
         return checkpoint({.keep = is_convolution}, block, x);
       }}};
  const auto succeeds = [](const auto& way) {
    return run_apart([&] { measure(way.first, way.second); });
  };
  return std::ranges::all_of(ways, succeeds) ? 0 : 1;
}
