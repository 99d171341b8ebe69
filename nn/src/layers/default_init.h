#pragma once

#include <strata/kernels/random.h>

#include <cmath>

namespace strata::nn {

/// How PyTorch starts the weights and biases of linear maps and convolutions.
[[nodiscard]] inline Tensor default_weights(const Shape& shape, int64_t fan_in, DType dtype) {
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  return uniform_(empty(shape, dtype), -bound, bound);
}

}  // namespace strata::nn
