#pragma once

#include "example.h"

namespace docs::training_md {

struct Page : Example {
  Page() {
    int64_t epoch = 3;
    nn::Checkpoint{{"model", model}, {"optimizer", optimizer}, {"epoch", epoch}}.save("last.pt");
  }

  Tensor images = randn({8, 784});
  Tensor labels = randint(10, {8});
  Tensor xs = images;

  nn::Sequential model{std::pair("hidden", nn::Linear(784, 10))};
  std::vector<Tensor> matrices = {model.parameter("hidden.weight")};
  std::vector<Tensor> biases = {model.parameter("hidden.bias")};
  nn::SGD optimizer{model.parameters()};
  nn::Schedule schedule{optimizer, nn::curves::exponential(0.9)};
  nn::DataLoader<Tensor> loader{images};
  std::string path = "progress.safetensors";
};

}  // namespace docs::training_md
