#pragma once

#include "example.h"

namespace docs::opcheck_md {

struct Page : CubeExample {
  Tensor x = randn({4, 3});
  Tensor y = randn({3});
};

}  // namespace docs::opcheck_md
