#pragma once

#include <strata/core/shape.h>

#include <algorithm>
#include <cstdint>

// Taking shapes apart and putting them together.
namespace strata {

[[nodiscard]] inline Shape all_but_last(const Shape& shape, int64_t count) {
  return {shape.begin(), shape.end() - std::min<int64_t>(count, std::ssize(shape))};
}

[[nodiscard]] inline Shape joined(Shape first, const Shape& rest) {
  for (const SymInt size : rest) {
    first.push_back(size);
  }
  return first;
}

/// The dimensions of two stacks of matrices that come before the matrices, broadcast together.
[[nodiscard]] inline Shape common_batch(const Shape& a, const Shape& b, std::string_view a_name,
                                        std::string_view b_name) {
  return broadcast_shapes(all_but_last(a, 2), all_but_last(b, 2), a_name, b_name);
}

}  // namespace strata
