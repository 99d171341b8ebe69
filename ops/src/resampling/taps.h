#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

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

/// The dtype in which weights and sums are worked out for images of `dtype`.
[[nodiscard]] inline DType interpolation_dtype(DType dtype) {
  return dtype == DType::float64 ? dtype : DType::float32;
}

/// Positions along a dimension of `size`, from `position_in(dtype)`. PyTorch works them out in
/// `usual`, and its rounding decides which pixel is the nearest. So they are too, but in float64 if
/// the size is one at which float32 could miss by half a pixel.
template <class F>
[[nodiscard]] Tensor positions_within(SymInt size, DType usual, const F& position_in) {
  constexpr int64_t longest_for_float32 = 1 << 22;
  Tensor positions = position_in(usual);
  if (is_known(size <= longest_for_float32)) {
    return positions;
  }
  // A choice among tensors puts no guard on a symbolic size.
  const Tensor is_long = new_full(positions, {}, size, DType::int64) > longest_for_float32;
  return where(is_long, position_in(DType::float64), to(positions, DType::float64));
}

}  // namespace strata
