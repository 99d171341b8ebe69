#pragma once

#include <strata/core/tensor_spec.h>

namespace strata::detail {

/// The same memory as real numbers, with a last dimension for the two parts of each element.
[[nodiscard]] inline TensorSpec as_real(TensorSpec spec) {
  for (SymInt& stride : spec.strides) {
    stride *= 2;
  }
  spec.shape.push_back(2);
  spec.strides.push_back(1);
  return {std::move(spec.shape), std::move(spec.strides), to_real(spec.dtype), spec.offset * 2};
}

/// Whether one is the dtype of the other's parts, so that gradients pass between such views.
[[nodiscard]] constexpr bool differ_in_parts(DType a, DType b) {
  return a != b && to_real(a) == to_real(b);
}

/// The shortest vector of `dtype` whose memory holds all the elements of `spec`.
[[nodiscard]] inline TensorSpec covering_vector(const TensorSpec& spec, DType dtype) {
  const int64_t from = element_size(spec.dtype);
  const int64_t to = element_size(dtype);
  const SymInt begin = spec.offset * from / to;
  if (is_known(spec.numel() == 0)) {
    return {{0}, {1}, dtype, begin};
  }
  const SymInt end = ((sym_max(spec.extent(), spec.offset) * from) + (to - 1)) / to;
  return {{end - begin}, {1}, dtype, begin};
}

}  // namespace strata::detail
