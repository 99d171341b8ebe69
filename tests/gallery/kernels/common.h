#pragma once

#include <algorithm>
#include <stdexcept>
#include <type_traits>

#include "bugs.h"
#include "framework.h"

namespace gallery {

/// What sums of `T` are kept in.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

inline void require(bool holds, const char* what) {
  if (!holds) {
    throw std::invalid_argument(what);
  }
}

/// Calls `body` with a value of the element type of `x`.
template <class Body>
void with_floating_type(const Tensor& x, const Body& body) {
  if (type_of(x) == dtype_for<float>) {
    body(float{});
  } else if (type_of(x) == dtype_for<double>) {
    body(double{});
  } else if (type_of(x) == dtype_for<BFloat16>) {
    body(BFloat16{});
  } else {
    require(type_of(x) == dtype_for<Half>, "the dtype must be floating");
    body(Half{});
  }
}

/// How many rows are worth a thread.
inline int64_t grain_for(int64_t width) { return 1 + (32768 / std::max<int64_t>(width, 1)); }

/// The offset of a row, as `int offset = row * stride` has it if `is_narrow`.
inline int64_t row_offset(int64_t row, int64_t stride, bool is_narrow) {
  return is_narrow ? static_cast<int>(row * stride) : row * stride;
}

}  // namespace gallery
