#pragma once

#include <strata/kernels/copy.h>

namespace strata {

/// `x` as float32 if it is of a half type, so that a chain of operators rounds only once, at its
/// end. Any other tensor, or an undefined one, is returned as it is.
[[nodiscard]] inline Tensor widen(const Tensor& x) {
  const bool is_half = x.defined() && (x.dtype() == DType::float16 || x.dtype() == DType::bfloat16);
  return is_half ? to(x, DType::float32) : x;
}

}  // namespace strata
