#pragma once

#include <strata/core/detail/read_watch.h>
#include <strata/core/tensor_spec.h>

namespace strata::detail {

/// Whether each element of `spec` lies where `strides` would put it. False if only data could tell.
[[nodiscard]] inline bool has_strides(const TensorSpec& spec, const Shape& strides) {
  ReadWatch::note_layout(spec);
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (!guard_or_false((spec.strides[d] == strides[d]) | (spec.shape[d] <= 1))) {
      return guard_or_false(spec.numel() == 0);
    }
  }
  return true;
}

}  // namespace strata::detail
