#pragma once

#include "example.h"

namespace docs::transforms_md {

inline Tensor loss(const Tensor& params, const Tensor& image, const Tensor& label) {
  return square(dot(params, image) - label);
}

inline Tensor slow_for_one(const Tensor& x) { return x * x; }
inline Tensor quick_for_many(const Tensor& x) { return square(x); }

struct Page : Example {
  Tensor params = randn({3});
  Tensor images = randn({4, 3});
  Tensor labels = randn({4});
};

}  // namespace docs::transforms_md
