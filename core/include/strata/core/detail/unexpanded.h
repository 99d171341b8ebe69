#pragma once

#include <strata/core/tensor_spec.h>

namespace strata::detail {

/// `spec` with size 1 along each dimension that only repeats an element. `fill_` may write to an
/// expanded tensor, and this is the part of it that a scatter can write.
[[nodiscard]] inline TensorSpec unexpanded(TensorSpec spec) {
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (is_known(spec.strides[d] == 0)) {
      spec.shape[d] = sym_min(spec.shape[d], 1);
    }
  }
  return spec;
}

}  // namespace strata::detail
