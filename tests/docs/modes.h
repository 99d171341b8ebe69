#pragma once

#include "example.h"

namespace docs::modes_md {

inline Tensor step(const Tensor& x) { return x.add_(1) * 2; }

struct Page : Example {
  Tensor x = randn({2, 3});
  Tensor weight = randn({4, 3}).requires_grad_();
};

}  // namespace docs::modes_md
