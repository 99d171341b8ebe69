#pragma once

#include "convolution/pooling.h"
#include "support/scratch_vector.h"

namespace strata::cpu {

/// The part of a window that lies inside the image, along one axis.
struct WindowSpan {
  /// In positions of the whole image, as is `step`.
  int64_t start;
  int64_t step;
  int64_t count;
  /// This axis' factor of the divisor.
  int64_t weight;
};

/// What the loops need of a `Pooling`.
struct PoolingPlan {
  std::array<ScratchVector<WindowSpan>, 3> spans;
  int64_t image_positions;
  std::optional<int64_t> divisor;
  /// That of the loops, and that of the caller's tensors.
  DType dtype;
  DType result_dtype;
};

[[nodiscard]] PoolingPlan make_plan(const Pooling& pooling, DType dtype, DType result_dtype);

}  // namespace strata::cpu
