// The C++ functions of the quantised operators.
#include <strata/kernels/quantized.h>
#include <strata/kernels/quantized_matmul.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor quantize_per_tensor(const Tensor& input, double scale, int64_t zero_point, int64_t quant_min,
                           int64_t quant_max, DType dtype) {
  return call_boxed<"quantized_decomposed::quantize_per_tensor">(input, scale, zero_point,
                                                                 quant_min, quant_max, dtype);
}

Tensor quantize_per_tensor(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                           int64_t quant_min, int64_t quant_max, DType dtype) {
  return call_boxed<"quantized_decomposed::quantize_per_tensor.tensor">(
      input, scale, zero_point, quant_min, quant_max, dtype);
}

Tensor quantize_per_tensor(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                           const Tensor& quant_min, const Tensor& quant_max, DType dtype) {
  return call_boxed<"quantized_decomposed::quantize_per_tensor.tensor2">(
      input, scale, zero_point, quant_min, quant_max, dtype);
}

Tensor dequantize_per_tensor(const Tensor& input, double scale, int64_t zero_point,
                             int64_t quant_min, int64_t quant_max, DType dtype,
                             std::optional<DType> out_dtype) {
  return call_boxed<"quantized_decomposed::dequantize_per_tensor">(
      input, scale, zero_point, quant_min, quant_max, dtype, out_dtype);
}

Tensor dequantize_per_tensor(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                             int64_t quant_min, int64_t quant_max, DType dtype,
                             std::optional<DType> out_dtype) {
  return call_boxed<"quantized_decomposed::dequantize_per_tensor.tensor">(
      input, scale, zero_point, quant_min, quant_max, dtype, out_dtype);
}

Tensor dequantize_per_tensor(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                             const Tensor& quant_min, const Tensor& quant_max, DType dtype,
                             std::optional<DType> out_dtype) {
  return call_boxed<"quantized_decomposed::dequantize_per_tensor.tensor2">(
      input, scale, zero_point, quant_min, quant_max, dtype, out_dtype);
}

Tensor quantize_per_channel(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                            int64_t axis, int64_t quant_min, int64_t quant_max, DType dtype) {
  return call_boxed<"quantized_decomposed::quantize_per_channel">(input, scales, zero_points, axis,
                                                                  quant_min, quant_max, dtype);
}

Tensor dequantize_per_channel(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                              int64_t axis, int64_t quant_min, int64_t quant_max, DType dtype,
                              std::optional<DType> out_dtype) {
  return call_boxed<"quantized_decomposed::dequantize_per_channel">(
      input, scales, zero_points, axis, quant_min, quant_max, dtype, out_dtype);
}

Tensor quantize_per_token(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                          int64_t quant_min, int64_t quant_max, DType dtype) {
  return call_boxed<"quantized_decomposed::quantize_per_token">(input, scales, zero_points,
                                                                quant_min, quant_max, dtype);
}

Tensor dequantize_per_token(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                            int64_t quant_min, int64_t quant_max, DType dtype, DType output_dtype) {
  return call_boxed<"quantized_decomposed::dequantize_per_token">(
      input, scales, zero_points, quant_min, quant_max, dtype, output_dtype);
}

Tensor quantize_per_channel_group(const Tensor& input, const Tensor& scales,
                                  const Tensor& zero_points, int64_t quant_min, int64_t quant_max,
                                  DType dtype, int64_t group_size) {
  return call_boxed<"quantized_decomposed::quantize_per_channel_group">(
      input, scales, zero_points, quant_min, quant_max, dtype, group_size);
}

Tensor dequantize_per_channel_group(const Tensor& input, const Tensor& scales,
                                    const Tensor& zero_points, int64_t quant_min, int64_t quant_max,
                                    DType dtype, int64_t group_size, DType output_dtype) {
  return call_boxed<"quantized_decomposed::dequantize_per_channel_group">(
      input, scales, zero_points, quant_min, quant_max, dtype, group_size, output_dtype);
}

std::tuple<Tensor, Tensor> choose_qparams(const Tensor& input, int64_t quant_min, int64_t quant_max,
                                          double eps, DType dtype) {
  return call_boxed<"quantized_decomposed::choose_qparams.tensor", std::tuple<Tensor, Tensor>>(
      input, quant_min, quant_max, eps, dtype);
}

std::tuple<Tensor, Tensor> choose_qparams_symmetric(const Tensor& input, int64_t quant_min,
                                                    int64_t quant_max, double eps, DType dtype) {
  return call_boxed<"quantized_decomposed::choose_qparams_symmetric.tensor",
                    std::tuple<Tensor, Tensor>>(input, quant_min, quant_max, eps, dtype);
}

std::tuple<Tensor, Tensor> choose_qparams_per_token(const Tensor& input, DType dtype) {
  return call_boxed<"quantized_decomposed::choose_qparams_per_token", std::tuple<Tensor, Tensor>>(
      input, dtype);
}

std::tuple<Tensor, Tensor> choose_qparams_per_token_asymmetric(const Tensor& input, DType dtype) {
  return call_boxed<"quantized_decomposed::choose_qparams_per_token_asymmetric",
                    std::tuple<Tensor, Tensor>>(input, dtype);
}

std::tuple<Tensor, Tensor> choose_qparams_per_token_asymmetric_impl(const Tensor& input,
                                                                    DType dtype) {
  return call_boxed<"quantized_decomposed::_choose_qparams_per_token_asymmetric_impl",
                    std::tuple<Tensor, Tensor>>(input, dtype);
}

Tensor convert_element_type(const Tensor& input, DType dtype) {
  return call_boxed<"quantized_decomposed::convert_element_type.no_fuse">(input, dtype);
}

Tensor fake_quant_per_channel(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                              int64_t axis, int64_t quant_min, int64_t quant_max) {
  return call_boxed<"quantized_decomposed::fake_quant_per_channel">(input, scales, zero_points,
                                                                    axis, quant_min, quant_max);
}

Tensor fake_quantize_per_tensor_affine(const Tensor& self, double scale, int64_t zero_point,
                                       int64_t quant_min, int64_t quant_max) {
  return call_boxed<"aten::fake_quantize_per_tensor_affine">(self, scale, zero_point, quant_min,
                                                             quant_max);
}

Tensor fake_quantize_per_tensor_affine(const Tensor& self, const Tensor& scale,
                                       const Tensor& zero_point, int64_t quant_min,
                                       int64_t quant_max) {
  return call_boxed<"aten::fake_quantize_per_tensor_affine.tensor_qparams">(self, scale, zero_point,
                                                                            quant_min, quant_max);
}

Tensor fake_quantize_per_channel_affine(const Tensor& self, const Tensor& scale,
                                        const Tensor& zero_point, int64_t axis, int64_t quant_min,
                                        int64_t quant_max) {
  return call_boxed<"aten::fake_quantize_per_channel_affine">(self, scale, zero_point, axis,
                                                              quant_min, quant_max);
}

std::tuple<Tensor, Tensor> fake_quantize_per_tensor_affine_cachemask(
    const Tensor& self, double scale, int64_t zero_point, int64_t quant_min, int64_t quant_max) {
  return call_boxed<"aten::fake_quantize_per_tensor_affine_cachemask", std::tuple<Tensor, Tensor>>(
      self, scale, zero_point, quant_min, quant_max);
}

std::tuple<Tensor, Tensor> fake_quantize_per_tensor_affine_cachemask_tensor_qparams(
    const Tensor& self, const Tensor& scale, const Tensor& zero_point,
    const Tensor& fake_quant_enabled, int64_t quant_min, int64_t quant_max) {
  return call_boxed<"aten::_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
                    std::tuple<Tensor, Tensor>>(self, scale, zero_point, fake_quant_enabled,
                                                quant_min, quant_max);
}

std::tuple<Tensor, Tensor> fake_quantize_per_channel_affine_cachemask(
    const Tensor& self, const Tensor& scale, const Tensor& zero_point, int64_t axis,
    int64_t quant_min, int64_t quant_max) {
  return call_boxed<"aten::fake_quantize_per_channel_affine_cachemask", std::tuple<Tensor, Tensor>>(
      self, scale, zero_point, axis, quant_min, quant_max);
}

Tensor int_mm(const Tensor& self, const Tensor& mat2) {
  return call_boxed<"aten::_int_mm">(self, mat2);
}

Tensor scaled_mm(const Tensor& self, const Tensor& mat2, const Tensor& scale_a,
                 const Tensor& scale_b, const Tensor& bias, const Tensor& scale_result,
                 std::optional<DType> out_dtype) {
  return call_boxed<"aten::_scaled_mm">(self, mat2, scale_a, scale_b, bias, scale_result, out_dtype,
                                        false);
}

Tensor convert_weight_to_int4pack_for_cpu(const Tensor& self, int64_t inner_k_tiles) {
  return call_boxed<"aten::_convert_weight_to_int4pack_for_cpu">(self, inner_k_tiles);
}

Tensor weight_int4pack_mm_for_cpu(const Tensor& self, const Tensor& mat2, int64_t group_size,
                                  const Tensor& scales_and_zeros) {
  return call_boxed<"aten::_weight_int4pack_mm_for_cpu">(self, mat2, group_size, scales_and_zeros);
}

}  // namespace strata
