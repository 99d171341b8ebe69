#pragma once

#include <strata/kernels/copy.h>

namespace strata {

/// `x` as float32 if it is of a half type, so that a chain of operators rounds only once, at its
/// end, and overflows only if its result does. Any other tensor, or an undefined one, is returned
/// as it is.
[[nodiscard]] inline Tensor widen(const Tensor& x) {
  return x.defined() && is_half_precision(x.dtype()) ? to(x, DType::float32) : x;
}

/// `widen` for float16 alone, where only the range matters: as for the terms of a gradient that may
/// yet be summed over a broadcast.
[[nodiscard]] inline Tensor widen_range(const Tensor& x) {
  return x.dtype() == DType::float16 ? to(x, DType::float32) : x;
}

/// `x` as float64, or as complex128 if it is complex.
[[nodiscard]] inline Tensor to_double(const Tensor& x) {
  return to(x, is_complex(x.dtype()) ? DType::complex128 : DType::float64);
}

/// The end of a widened chain: `result` in `dtype` if that is a half type, and otherwise as it is.
[[nodiscard]] inline Tensor round_to(const Tensor& result, DType dtype) {
  return is_half_precision(dtype) ? to(result, dtype) : result;
}

}  // namespace strata
