#pragma once

#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>

namespace strata {

/// `conj`, but a real tensor comes back as it is, so that rules add no call for one.
[[nodiscard]] inline Tensor conjugated(const Tensor& x) {
  return is_complex(x.dtype()) ? conj(x) : x;
}

/// `sgn`, likewise.
[[nodiscard]] inline Tensor direction_of(const Tensor& x) {
  return is_complex(x.dtype()) ? sgn(x) : sign(x);
}

/// `start + factor * number`, as a float unless `number` is complex.
[[nodiscard]] inline Scalar offset_by(double start, const Scalar& number, double factor = 1) {
  const std::complex result = start + (factor * number.to<std::complex<double>>());
  return number.is_complex() ? Scalar(result) : Scalar(result.real());
}

/// `abs(x)^2`, which is smooth at 0 too.
[[nodiscard]] inline Tensor squared_abs(const Tensor& x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

}  // namespace strata
