#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

// Complex numbers: making them, and taking them apart.
namespace strata {

/// `real + imag * i`. Both are float32, or both float64, and they broadcast.
[[nodiscard]] Tensor complex(const Tensor& real, const Tensor& imag);
Tensor complex_out(const Tensor& out, const Tensor& real, const Tensor& imag);

/// `abs * exp(angle * i)`, for arguments as those of `complex`.
[[nodiscard]] Tensor polar(const Tensor& abs, const Tensor& angle);
Tensor polar_out(const Tensor& out, const Tensor& abs, const Tensor& angle);

/// A view of the real parts, or of the whole of a real tensor.
[[nodiscard]] Tensor real(const Tensor& self);

/// A view of the imaginary parts. Throws TypeError for a real tensor.
[[nodiscard]] Tensor imag(const Tensor& self);

/// A real view, with a last dimension of size 2 for the two parts.
[[nodiscard]] Tensor view_as_real(const Tensor& self);
[[nodiscard]] Tensor view_as_real_copy(const Tensor& self);

/// The inverse of `view_as_real`. Throws ShapeError unless the parts of each number are adjacent,
/// and start at an even position in the storage; `clone` such a tensor first.
[[nodiscard]] Tensor view_as_complex(const Tensor& self);
[[nodiscard]] Tensor view_as_complex_copy(const Tensor& self);

/// The conjugates of a complex tensor, in new memory. A real tensor gives a view of itself.
[[nodiscard]] Tensor conj(const Tensor& self);
[[nodiscard]] Tensor conj_physical(const Tensor& self);
Tensor conj_physical_(const Tensor& self);

/// These give a view of `self`, since no conjugation is ever pending.
[[nodiscard]] Tensor resolve_conj(const Tensor& self);
[[nodiscard]] Tensor resolve_neg(const Tensor& self);

/// `conj` of the transposes of the last two dimensions.
[[nodiscard]] Tensor adjoint(const Tensor& self);
[[nodiscard]] Tensor mH(const Tensor& self);  // NOLINT(readability-identifier-naming)
/// The same for one matrix: PyTorch's `x.H`.
[[nodiscard]] Tensor matrix_H(const Tensor& self);  // NOLINT(readability-identifier-naming)

/// The phase, from -pi to pi.
[[nodiscard]] Tensor angle(const Tensor& self);
Tensor angle_out(const Tensor& out, const Tensor& self);

/// `self / abs(self)`, and 0 at 0. For real numbers that is `sign`.
[[nodiscard]] Tensor sgn(const Tensor& self);
Tensor sgn_(const Tensor& self);
Tensor sgn_out(const Tensor& out, const Tensor& self);

/// Whether each imaginary part is 0.
[[nodiscard]] Tensor isreal(const Tensor& self);
Tensor isreal_out(const Tensor& out, const Tensor& self);

/// `dot(conj(self), other)`.
[[nodiscard]] Tensor vdot(const Tensor& self, const Tensor& other);

/// A contiguous copy of the bytes of `self` as elements of `dtype`, so the last size changes in
/// proportion. Gradients pass only between a complex dtype and that of its parts.
[[nodiscard]] Tensor reinterpret(const Tensor& self, DType dtype);

}  // namespace strata

#pragma GCC visibility pop
