#pragma once

#include <strata/core/tensor_spec.h>

#include <cstdint>

namespace strata::detail {

/// How many elements `spec` has if it is plainly row-major, and otherwise 0. That is told from the
/// words alone: symbols are negative words, and so fail it.
[[nodiscard]] inline int64_t row_major_count(const TensorSpec& spec) {
  int64_t count = 1;
  for (size_t d = spec.shape.size(); d-- > 0;) {
    if (spec.strides[d].word() != count || spec.shape[d].word() < 1 ||
        __builtin_mul_overflow(count, spec.shape[d].word(), &count)) {
      return 0;
    }
  }
  return count;
}

}  // namespace strata::detail
