#pragma once

#include "example.h"

namespace docs::graphs_md {

struct Page : Example {
  Graph graph = trace([](const Tensor& x) { return relu(x) + relu(x); }, ones({3}));
};

}  // namespace docs::graphs_md
