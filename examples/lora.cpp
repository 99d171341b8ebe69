// Adapts a model whose weights are int4 to a new task. The weights stay as they are, and a small
// low-rank term (LoRA) beside each of them learns the difference.

#include <strata/strata.h>

using namespace strata;

namespace {

constexpr int64_t width = 128;
constexpr int64_t rank = 4;

/// `base(x) + up(down(x))`. It starts out as `base`, since `up` is zero.
struct Adapted : nn::Module<Adapted> {
  nn::AnyModule& base;
  nn::Linear& down = add_module("down", nn::Linear(width, rank, {.bias = false}));
  nn::Linear& up = add_module("up", nn::Linear(rank, width, {.bias = false}));

  explicit Adapted(nn::AnyModule& layer) : base(add_module("base", layer)) {
    nn::init::zeros_(up.weight);
  }

  Tensor forward(const Tensor& x) { return Tensor(base(x)) + up(down(x)); }
};

int64_t bytes_of(const TensorMap& tensors) {
  int64_t bytes = 0;
  for (const auto& [path, tensor] : tensors) {
    bytes += tensor.numel() * element_size(tensor.dtype());
  }
  return bytes;
}

void run() {
  manual_seed(0);
  nn::Sequential teacher{nn::Linear(width, width), nn::GELU(), nn::Linear(width, width)};

  // This could as well come from `load_program`.
  const Tensor example = randn({2, width});
  ExportedProgram program = export_program(teacher, {.dynamic = {{example, 0, "batch"}}}, example);
  const int64_t wide_bytes = bytes_of(program.state);
  quantize_weights(program, WeightFormat::int4);
  fmt::print("The state went from {} to {} bytes\n", wide_bytes, bytes_of(program.state));

  GraphModule model = unflatten(std::move(program));
  model.requires_grad_(false);
  std::vector<Tensor> adapters;
  for (const char* const path : {"0", "2"}) {
    const Adapted& adapted = model.replace(path, Adapted(model.child(path)));
    adapters.insert(adapters.end(), {adapted.down.weight, adapted.up.weight});
  }

  // The new task: the teacher, with a change in its first layer. Only a gradient that passes
  // through the quantised second layer can find that.
  teacher.requires_grad_(false);
  teacher.parameter("0.weight").add_(mm(randn({width, 2}), randn({2, width})) / 16);

  constexpr int steps = 400;
  nn::AdamW optimizer(adapters, {.lr = 1e-2});
  nn::Schedule schedule(optimizer, nn::curves::cosine(steps));
  const auto loss_on = [&](const Tensor& x) { return mse_loss(model(x), teacher(x)); };
  const auto step = compile([&](const Tensor& x) {
    optimizer.zero_grad();
    loss_on(x).backward();
    optimizer.step();
    schedule.step();
  });

  const Tensor unseen = randn({1000, width});
  const auto before = loss_on(unseen).item<double>();
  for (int i = 0; i < steps; ++i) {
    step(randn({64, width}));
  }
  const auto after = loss_on(unseen).item<double>();
  fmt::print("The loss on unseen inputs went from {:.5f} to {:.5f}\n", before, after);
  if (!(after < before / 20)) {
    throw Error("the adapters have learnt too little");
  }
}

}  // namespace

int main() {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
