// Gives a classifier that was exported from PyTorch a new head, trains it on other classes, and
// saves it for C++ or PyTorch to load.
//
//     fine_tune resnet.pt2 fc data.npz tuned.pt2
//
// The data are two arrays: "inputs", and "labels" from 0 up.

#include <strata/strata.h>

using namespace strata;

namespace {

constexpr int epochs = 20;

/// A library's model returns a record, whose first field holds the scores.
Tensor scores_of(const ValueTree& outputs) { return outputs.leaves()[0].as<Tensor>(); }

Tensor array_of(const TensorMap& data, const std::string& name) {
  if (!data.contains(name)) {
    throw ValueError("the data have no array called '{}'", name);
  }
  return data.at(name);
}

void run(const std::string& source, const std::string& head, const std::string& data_file,
         const std::string& destination) {
  const TensorMap data = load_tensors(data_file);
  const Tensor inputs = array_of(data, "inputs");
  const Tensor labels = array_of(data, "labels").to(DType::int64);

  ExportedProgram pretrained = load_program(source);
  const std::optional<int64_t> fixed_batch =
      Port(*pretrained.graph.inputs().back()).spec()->shape[0].known();
  GraphModule model = unflatten(std::move(pretrained));

  const int64_t features = model.parameter(head + ".weight").size(1);
  const std::vector<Tensor> backbone = [&] {
    model.replace(head, nn::Identity());
    return model.parameters();
  }();
  const nn::Linear& fresh =
      model.replace(head, nn::Linear(features, max(labels).item<int64_t>() + 1));

  nn::Adam optimizer(fresh.parameters(), {.lr = 2e-2});
  optimizer.add_group(backbone, {.lr = 1e-3});
  nn::DataLoader loader(
      std::pair(inputs, labels),
      {.batch_size = fixed_batch.value_or(16), .shuffle = true, .drop_last = true});
  std::vector<double> losses;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    double total = 0;
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy_loss(scores_of(model(x)), y);
      loss.backward();
      optimizer.step();
      total += loss.item<double>();
    }
    losses.push_back(total / static_cast<double>(loader.size()));
    fmt::print("epoch {:2}: loss {:.4f}\n", epoch, losses.back());
  }
  if (!(losses.back() < losses.front())) {
    throw Error("the loss did not fall");
  }

  const Tensor x = loader.next().first;
  ExportOptions options;
  if (!fixed_batch) {
    options.dynamic = {{x, 0, "batch"}};
  }
  save_program(export_program(model, options, x), destination);
  if (const auto difference =
          describe_difference(scores_of(load_program(destination)(x)), scores_of(model(x)))) {
    throw Error("the saved model differs: {}", *difference);
  }
  fmt::print("Saved to {}, which gives the same scores\n", destination);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    fmt::print(stderr,
               "usage: {} MODEL.pt2 HEAD DATA TUNED.pt2\n"
               "HEAD is the path of the last linear layer, as `strata inspect` shows it\n",
               argv[0]);
    return 2;
  }
  try {
    run(argv[1], argv[2], argv[3], argv[4]);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
