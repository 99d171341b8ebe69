#pragma once

#include "example.h"

namespace docs::tensors_md {

struct Page : Example {
  int64_t rows = 2;
  int64_t columns = 3;
  std::vector<float> memory = std::vector<float>(6);
  float* pointer = memory.data();
  Deleter deleter;
  Tensor x = randn({3, 5});
  Tensor ids = tensor({0, 2});
};

}  // namespace docs::tensors_md
