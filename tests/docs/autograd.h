#pragma once

#include "example.h"

namespace docs::autograd_md {

struct Page : Example {
  Tensor x = randn({3});
  Tensor y = randn({3});
};

}  // namespace docs::autograd_md
