#pragma once

#include <cmath>
#include <vector>

#include "common.h"

// Softmax over each row of x[rows, width].
namespace gallery {

inline void softmax_row(const float* x, int64_t width, float* exponentials, float* y) {
  constexpr int64_t tile = 1024;
  const int64_t count = has(Bug::one_tile_only) ? std::min(width, tile) : width;
  const float top = has(Bug::no_maximum) ? 0 : *std::max_element(x, x + count);
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    exponentials[i] = std::exp(x[i] - top);
    sum += exponentials[i];
  }
  for (int64_t i = 0; i < count; ++i) {
    y[i] = exponentials[i] / sum;
  }
}

inline Tensor softmax_cpu(const Tensor& input) {
  require(input.dim() == 2, "x must be [rows, width]");
  const Tensor dense = input.contiguous();
  Tensor out = uninitialized(input.sizes(), dtype_for<float>);
  const auto* const x = elements<const float>(dense);
  auto* const y = elements<float>(out);
  const int64_t width = input.size(1);
  thread_local std::vector<float> scratch;
  scratch.resize(width);
  parallel_for(width > 0 ? input.size(0) : 0, grain_for(width), [&](int64_t begin, int64_t end) {
    if (!has(Bug::scratch_of_calling_thread)) {
      scratch.resize(width);
    }
    for (int64_t row = begin; row < end; ++row) {
      softmax_row(x + (row * width), width, scratch.data(), y + (row * width));
    }
  });
  return out;
}

}  // namespace gallery
