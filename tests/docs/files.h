#pragma once

#include "example.h"

namespace docs::files_md {

struct Page : Example {
  Tensor w = randn({2, 3});
  Tensor b = randn({2});
};

}  // namespace docs::files_md
