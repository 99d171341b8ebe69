// What one training step of a 7-billion-parameter model would cost, found without running it.

#include <strata/strata.h>

#include <vector>

using namespace strata;

namespace {

constexpr int64_t depth = 105;
constexpr int64_t width = 8192;
constexpr int64_t tokens = 4096;

struct Layer {
  Tensor weight = empty({width, width}).requires_grad_();
  Tensor bias = empty({width}).requires_grad_();
};

double gibibytes(SymInt bytes) { return static_cast<double>(bytes.guard()) / 0x1p30; }

}  // namespace

int main() {
  FakeMode fake;
  MemoryCounter memory;
  FlopCounter flops;
  const ModeScope no_data(fake);
  const ModeScope count_memory(memory);
  const ModeScope count_flops(flops);

  const std::vector<Layer> layers(depth);
  fmt::print("{} parameters take {:.2f} GiB\n", depth * (width + 1) * width,
             gibibytes(memory.live_bytes()));

  Tensor x = empty({tokens, width});
  for (const Layer& layer : layers) {
    x = relu(linear(x, layer.weight, layer.bias));
  }
  fmt::print("forward on {} tokens: {} FLOPs, peak {:.2f} GiB\n", tokens, flops.total(),
             gibibytes(memory.peak_bytes()));

  x.mean().backward();
  fmt::print("with backward: {} FLOPs, peak {:.2f} GiB\n\n{}", flops.total(),
             gibibytes(memory.peak_bytes()), flops.table());
}
