#pragma once

#include <strata/strata.h>

#include <filesystem>
#include <string>
#include <utility>

// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research.
namespace fashion {

using namespace strata;

inline constexpr const char* debian_folder = "/usr/share/datasets/fashion-mnist";

/// Images [N, 1, 28, 28] from -0.5 to 0.5, and their labels [N].
using Examples = std::pair<Tensor, Tensor>;

/// Takes the files as they are distributed, gzipped or unpacked.
inline Tensor load(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path unpacked = folder / name;
  return load_idx(std::filesystem::exists(unpacked) ? unpacked.string()
                                                    : unpacked.string() + ".gz");
}

/// `part` is "train" or "t10k".
inline Examples load_examples(const std::filesystem::path& folder, const std::string& part) {
  const Tensor images = load(folder, part + "-images-idx3-ubyte");
  const Tensor labels = load(folder, part + "-labels-idx1-ubyte");
  if (images.dim() != 3 || labels.dim() != 1 || labels.numel() == 0 ||
      images.sizes() != Dims{labels.numel(), 28, 28}) {
    throw ShapeError(
        "the '{}' files hold images of shape {} and labels of shape {}, not [N, 28, 28] and [N]",
        part, images.sizes(), labels.sizes());
  }
  return {(images.unsqueeze(1) / 255.0).sub_(0.5), labels.to(DType::int64)};
}

/// Gives the loss.
inline double train_step(nn::Sequential& model, nn::Optimizer& optimizer, const Examples& batch) {
  optimizer.zero_grad();
  const Tensor loss = cross_entropy_loss(model(batch.first), batch.second);
  loss.backward();
  optimizer.step();
  return loss.item<double>();
}

/// Leaves the model in eval mode.
inline double accuracy(nn::AnyModule& model, const Examples& data) {
  const InferenceScope no_autograd;
  model.eval();
  double correct = 0;
  for (const auto& [images, labels] : nn::DataLoader(data, {.batch_size = 500})) {
    correct += (Tensor(model(images)).argmax(1) == labels).sum().item<double>();
  }
  return correct / static_cast<double>(data.second.numel());
}

/// A `main` that calls `run` with the folder of the data set.
inline int run_program(int argc, char** argv, void (*run)(const std::filesystem::path&)) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    fmt::print(
        stderr,
        "usage: {} [FOLDER]\nFOLDER holds Fashion-MNIST's four IDX files; the default is {}\n",
        argv[0], debian_folder);
    return 2;
  }
  try {
    run(argc == 2 ? argv[1] : debian_folder);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace fashion
