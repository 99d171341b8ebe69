#pragma once

#include "convolution/windows.h"

namespace strata::cpu {

/// A convolution turns an image, by a weight, into features. Its transpose finds an image from the
/// other two, and the weight's gradient a weight, so one task describes all three.
struct Convolution {
  enum class Part : uint8_t { image, weight, features };

  [[nodiscard]] const Tensor& operator[](Part part) const {
    return tensors[static_cast<size_t>(part)];
  }
  [[nodiscard]] Tensor& operator[](Part part) { return tensors[static_cast<size_t>(part)]; }

  /// To the result, as it stands.
  void add_bias() const;

  /// The one to fill.
  Part result;
  /// [batch, in, sizes...], [out, in / groups, kernel...] and [batch, out, counts...].
  std::array<Tensor, 3> tensors;
  /// Added to each channel of the result, unless it is undefined.
  Tensor bias;
  Windows windows;
  int64_t groups;
};

void convolve(const Convolution& task);

}  // namespace strata::cpu
