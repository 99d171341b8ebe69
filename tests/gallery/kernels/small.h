#pragma once

#include <atomic>
#include <cstring>
#include <numeric>
#include <vector>

#include "common.h"

namespace gallery {

/// The mean of each row of x[tokens, width] and the one before it, which for the first is zero.
inline Tensor token_shift_cpu(const Tensor& input) {
  require(input.dim() == 2, "x must be [tokens, width]");
  const Tensor dense = input.contiguous();
  Tensor out = uninitialized(input.sizes(), dtype_for<float>);
  const auto* const x = elements<const float>(dense);
  auto* const y = elements<float>(out);
  const int64_t width = input.size(1);
  const bool loads_then_masks = has(Bug::reads_row_before_first);
  for (int64_t i = 0, count = input.numel(); i < count; ++i) {
    const volatile float before = i >= width || loads_then_masks ? x[i - width] : 0;
    y[i] = (x[i] + (i >= width ? before : 0)) / 2;
  }
  return out;
}

inline Tensor scale_cpu(const Tensor& input, double factor) {
  const Tensor dense = input.contiguous();
  if (factor == 1 && input.is_contiguous() && has(Bug::returns_blob_of_argument)) {
    return wrap(elements<float>(input), input.sizes(), dtype_for<float>);
  }
  if (factor == 1 && has(Bug::returns_dlpack_of_argument)) {
    return through_dlpack(dense);
  }
  Tensor out = uninitialized(input.sizes(), dtype_for<float>);
  const auto* const x = elements<const float>(dense);
  std::transform(x, x + dense.numel(), elements<float>(out), [&](float v) { return v * factor; });
  return out;
}

/// The sum of the squares of x[rows, width], as for clipping a gradient.
inline Tensor squared_norm_cpu(const Tensor& input) {
  require(input.dim() == 2, "x must be [rows, width]");
  const Tensor dense = input.contiguous();
  const auto* const x = elements<const float>(dense);
  const int64_t width = input.size(1);
  static std::atomic<float> total;
  if (!has(Bug::total_outlives_call)) {
    total = 0;
  }
  std::vector<float> of_rows(input.size(0));
  parallel_for(input.size(0), grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      const float* const row = x + (r * width);
      const float sum = std::inner_product(row, row + width, row, 0.0F);
      if (has(Bug::adds_in_order_of_arrival)) {
        total += sum;
      } else {
        of_rows[r] = sum;
      }
    }
  });
  total += std::accumulate(of_rows.begin(), of_rows.end(), 0.0F);
  Tensor out = uninitialized({}, dtype_for<float>);
  *elements<float>(out) = total;
  return out;
}

/// Sets every byte of a contiguous mask.
inline void fill_mask_cpu(const Tensor& mask, int64_t value) {
  require(mask.is_contiguous(), "the mask must be contiguous");
  auto* const bytes = elements<uint8_t>(mask);
  const int64_t count = has(Bug::count_in_int) ? static_cast<int>(mask.numel()) : mask.numel();
  parallel_for(count, grain_for(1), [&](int64_t begin, int64_t end) {
    std::memset(bytes + begin, static_cast<int>(value), end - begin);
  });
}

}  // namespace gallery
