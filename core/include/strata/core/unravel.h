#pragma once

#include <strata/core/shape.h>

#include <cstdint>

namespace strata {

/// The index of the element that comes at `position` in row-major order.
[[nodiscard]] inline Dims unravel(int64_t position, const Dims& sizes) {
  Dims index(sizes.size());
  for (size_t d = sizes.size(); d-- > 0; position /= sizes[d]) {
    index[d] = position % sizes[d];
  }
  return index;
}

}  // namespace strata
