#pragma once

#include "example.h"

namespace docs::custom_operators_md {

inline Samples cube_samples(Sampler& make) { return {{make({4, 3})}}; }

struct Page : Example {
  Library lib{"demo", Library::Kind::fragment};
  Tensor x = randn({4, 3});
};

}  // namespace docs::custom_operators_md
