// Trains a 784-256-256-10 network on Fashion-MNIST, with an activation that is defined here as an
// operator, and shows schema-check passing an honest kernel and catching one that lies.
//
// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research.

#include <strata/strata.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "adam.h"
#include "progress_bar.h"

using namespace strata;

namespace {

constexpr const char* debian_folder = "/usr/share/datasets/fashion-mnist";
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

struct Layer {
  Layer(int64_t inputs, int64_t outputs)
      : weight((randn({outputs, inputs}) / std::sqrt(inputs)).requires_grad_()),
        bias(zeros({outputs}).requires_grad_()) {}

  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }

  Tensor weight;
  Tensor bias;
  static constexpr std::tuple tree_fields{Field{"weight", &Layer::weight},
                                          Field{"bias", &Layer::bias}};
};

struct Network {
  Tensor operator()(const Tensor& images) const {
    return layers[2](activation(layers[1](activation(layers[0](images)))));
  }

  Activation activation;
  std::array<Layer, 3> layers{{{784, 256}, {256, 256}, {256, 10}}};
};

struct Examples {
  Tensor images;
  Tensor labels;
};

/// Takes the files as they are distributed, gzipped or unpacked.
Tensor load(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path unpacked = folder / name;
  return load_idx(std::filesystem::exists(unpacked) ? unpacked.string()
                                                    : unpacked.string() + ".gz");
}

Examples load_examples(const std::filesystem::path& folder, const std::string& part) {
  const Tensor images = load(folder, part + "-images-idx3-ubyte");
  const Tensor labels = load(folder, part + "-labels-idx1-ubyte");
  if (images.dim() != 3 || labels.dim() != 1 || labels.numel() == 0 ||
      images.sizes() != Dims{labels.numel(), 28, 28}) {
    throw ShapeError(
        "the '{}' files hold images of shape {} and labels of shape {}, not [N, 28, 28] and [N]",
        part, images.sizes(), labels.sizes());
  }
  return {(images.flatten(1) / 255.0).sub_(0.5), labels.to(DType::int64)};
}

double train_step(const Network& network, Adam& adam, const Examples& data, const Tensor& batch) {
  adam.zero_grad();
  const Tensor loss = cross_entropy_loss(network(index_select(data.images, 0, batch)),
                                         index_select(data.labels, 0, batch));
  loss.backward();
  adam.step();
  return loss.item<double>();
}

void train_checked_step(const Network& network, Adam& adam, const Examples& data) {
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  train_step(network, adam, data, arange(std::min(batch_size, data.labels.numel())));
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

void train(const Network& network, Adam& adam, const Examples& data) {
  for (int epoch = 0; epoch < epochs; ++epoch) {
    adam.set_rate(first_rate * (epochs - epoch) / epochs);
    const std::vector<Tensor> batches = randperm(data.labels.numel()).split(batch_size);
    const ProgressBar bar(fmt::format("epoch {}/{}", epoch + 1, epochs), std::ssize(batches));
    double total_loss = 0;
    for (int done = 0; const Tensor& batch : batches) {
      total_loss += train_step(network, adam, data, batch);
      ++done;
      bar.show(done, fmt::format("loss {:.4f}", total_loss / done));
    }
  }
}

double accuracy(const Network& network, const Examples& data) {
  const InferenceScope no_autograd;
  return (network(data.images).argmax(1) == data.labels).to(DType::float32).mean().item<double>();
}

int run(const std::filesystem::path& folder) {
  const auto start = std::chrono::steady_clock::now();
  const Examples training = load_examples(folder, "train");
  const Examples test = load_examples(folder, "t10k");

  Library lib("demo");
  const Network network{define_leaky(lib)};
  Adam adam(tree_leaves(network.layers), first_rate);

  train_checked_step(network, adam, training);
  if (!show_a_lying_kernel(lib)) {
    throw Error("schema-check missed the lying kernel");
  }
  train(network, adam, training);

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("\nTest accuracy: {:.2f}% on {} images, after {:.1f} s\n",
             100 * accuracy(network, test), test.labels.numel(), elapsed.count());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    fmt::print(
        stderr,
        "usage: {} [FOLDER]\nFOLDER holds Fashion-MNIST's four IDX files; the default is {}\n",
        argv[0], debian_folder);
    return 2;
  }
  try {
    return run(argc == 2 ? argv[1] : debian_folder);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
