#pragma once

#include "example.h"

namespace docs::from_pytorch_md {

inline Tensor f(const Tensor& x) { return square(x).sum(); }

struct Page : Example {
  Tensor x = randn({4, 4}).requires_grad_();
  Tensor y = randn({4, 4});
  Tensor z = empty({4, 4});
  Tensor labels = randint(2, {4});
  Tensor loss = f(x);
  nn::Linear model{4, 2};
  FlopCounter mode;
};

}  // namespace docs::from_pytorch_md
