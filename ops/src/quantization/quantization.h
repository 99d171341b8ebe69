#pragma once

#include <string_view>

#include "builtin.h"

namespace strata {

void define_affine_quantization_ops(Library& quantized);
void define_qparams_ops(Library& quantized);
void define_fake_quantization_ops(Library& aten, Library& quantized);
void define_byte_product_ops(Library& aten);
void define_int4_product_ops(Library& aten);

// What those share.
namespace quantization {

/// Throws TypeError unless codes can have this dtype.
void require_code_dtype(DType dtype);

/// Throws TypeError unless the argument 'input' is float32 or of a half type.
void require_narrow_input(const Tensor& input);

/// The one element of the argument `name`, as a 0-dim tensor of `dtype` without a history.
[[nodiscard]] Tensor only_element(const Tensor& x, std::string_view name, DType dtype);

/// The argument `name`, in a shape that broadcasts along `axis` of `input`.
[[nodiscard]] Tensor along_axis(const Tensor& x, std::string_view name, const Tensor& input,
                                int64_t axis);

}  // namespace quantization
}  // namespace strata
