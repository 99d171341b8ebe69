#pragma once

#include <strata/core/tensor.h>

#include <string>

// The checks treat a complex number as its two parts, since `to(DType::float64)` would drop one.
namespace strata::opchecking {

/// 2 for a complex dtype, and 1 for any other.
[[nodiscard]] constexpr int64_t parts_per_element(DType dtype) { return is_complex(dtype) ? 2 : 1; }

/// Whether `dtype`, or each of its parts, is narrower than the floating dtype `precision`.
[[nodiscard]] constexpr bool is_narrower(DType dtype, DType precision) {
  return element_size(to_real(dtype)) < element_size(precision);
}

/// `precision`, or its complex dtype if `dtype` is complex.
[[nodiscard]] constexpr DType with_precision(DType dtype, DType precision) {
  return is_complex(dtype) ? to_complex(precision) : precision;
}

/// A view of a complex tensor with a last dimension for the parts. A real one stays as it is.
[[nodiscard]] Tensor parts_of(const Tensor& tensor);

/// The inverse, for a tensor of `dtype`. A complex result has memory of its own.
[[nodiscard]] Tensor from_parts(const Tensor& parts, DType dtype);

/// As float64 or complex128.
[[nodiscard]] Tensor to_double(const Tensor& tensor);

/// A tensor's one element, to six digits.
[[nodiscard]] std::string element_text(const Tensor& element);

/// "the imaginary part of ", for a position in `parts_of` a tensor. Empty for a real dtype.
[[nodiscard]] std::string_view part_name(DType dtype, int64_t position);

}  // namespace strata::opchecking
