#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <vector>

// Interpolation along one dimension, as a weighted sum of the pixels near a position.
namespace strata {

struct Tap {
  /// Whole numbers, in the dtype of the positions. They may lie outside the image.
  Tensor pixel;
  Tensor weight;
};

[[nodiscard]] std::vector<Tap> linear_taps(const Tensor& position);

/// Keys's cubic filter with the parameter `a`, for distances `x` up to 1, and from there to 2.
[[nodiscard]] Tensor keys_within_one(const Tensor& x, double a);
[[nodiscard]] Tensor keys_within_two(const Tensor& x, double a);

/// That filter with a = -0.75, as in PyTorch and OpenCV.
[[nodiscard]] std::vector<Tap> cubic_taps(const Tensor& position);

/// The dtype in which positions and sums are worked out for images of `dtype`.
[[nodiscard]] inline DType interpolation_dtype(DType dtype) {
  return dtype == DType::float64 ? dtype : DType::float32;
}

}  // namespace strata
