#pragma once

#include "example.h"

namespace docs::control_flow_md {

struct Page : Example {
  Tensor w = randn({3, 3});
  Tensor h0 = zeros({2, 3});
  Tensor xs = randn({5, 2, 3});
};

}  // namespace docs::control_flow_md
