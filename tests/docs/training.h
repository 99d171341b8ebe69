#pragma once

#include "example.h"

namespace docs::training_md {

struct Page : Example {
  Tensor images = randn({8, 784});
  Tensor labels = randint(10, {8});
  Tensor xs = images;

  nn::Linear model{784, 10};
  std::vector<Tensor> matrices = {model.weight};
  std::vector<Tensor> biases = {model.bias};
  nn::SGD optimizer{model.parameters()};
  nn::Schedule schedule{optimizer, nn::curves::exponential(0.9)};
  nn::DataLoader<Tensor> loader{images};
  std::string path = "progress.safetensors";
};

}  // namespace docs::training_md
