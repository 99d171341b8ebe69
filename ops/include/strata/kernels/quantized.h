#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

// The operators of PyTorch's `quantized_decomposed` namespace, and ATen's fake quantisation. A
// number x is stored as the *code* `clamp(round(x / scale) + zero_point, quant_min, quant_max)` of
// `dtype`, which is uint8, int8, int16, int32, float8_e4m3fn or float8_e5m2. A code stands for
// `(code - zero_point) * scale`. Every step rounds as it does in PyTorch.
namespace strata {

/// The codes of a float32 or half-precision tensor. Throws ValueError for a scale of 0, and for a
/// range that `dtype` cannot hold.
///
///     quantize_per_tensor(tensor({-1.0, 0.3, 99.0}), 0.25, 0, -128, 127, DType::int8)
///     // [-4, 1, 127]
[[nodiscard]] Tensor quantize_per_tensor(const Tensor& input, double scale, int64_t zero_point,
                                         int64_t quant_min, int64_t quant_max, DType dtype);
/// The same with tensors of one element, which get no gradient.
[[nodiscard]] Tensor quantize_per_tensor(const Tensor& input, const Tensor& scale,
                                         const Tensor& zero_point, int64_t quant_min,
                                         int64_t quant_max, DType dtype);
[[nodiscard]] Tensor quantize_per_tensor(const Tensor& input, const Tensor& scale,
                                         const Tensor& zero_point, const Tensor& quant_min,
                                         const Tensor& quant_max, DType dtype);

/// The numbers that codes of `dtype` stand for, by default as float32.
[[nodiscard]] Tensor dequantize_per_tensor(const Tensor& input, double scale, int64_t zero_point,
                                           int64_t quant_min, int64_t quant_max, DType dtype,
                                           std::optional<DType> out_dtype = std::nullopt);
[[nodiscard]] Tensor dequantize_per_tensor(const Tensor& input, const Tensor& scale,
                                           const Tensor& zero_point, int64_t quant_min,
                                           int64_t quant_max, DType dtype,
                                           std::optional<DType> out_dtype = std::nullopt);
[[nodiscard]] Tensor dequantize_per_tensor(const Tensor& input, const Tensor& scale,
                                           const Tensor& zero_point, const Tensor& quant_min,
                                           const Tensor& quant_max, DType dtype,
                                           std::optional<DType> out_dtype = std::nullopt);

/// With a scale and a zero point for each position along `axis`.
[[nodiscard]] Tensor quantize_per_channel(const Tensor& input, const Tensor& scales,
                                          const Tensor& zero_points, int64_t axis,
                                          int64_t quant_min, int64_t quant_max, DType dtype);
/// `zero_points` may be undefined, for zeros.
[[nodiscard]] Tensor dequantize_per_channel(const Tensor& input, const Tensor& scales,
                                            const Tensor& zero_points, int64_t axis,
                                            int64_t quant_min, int64_t quant_max, DType dtype,
                                            std::optional<DType> out_dtype = std::nullopt);

/// With a scale and a zero point for each row, in tensors whose last size is 1.
[[nodiscard]] Tensor quantize_per_token(const Tensor& input, const Tensor& scales,
                                        const Tensor& zero_points, int64_t quant_min,
                                        int64_t quant_max, DType dtype);
[[nodiscard]] Tensor dequantize_per_token(const Tensor& input, const Tensor& scales,
                                          const Tensor& zero_points, int64_t quant_min,
                                          int64_t quant_max, DType dtype,
                                          DType output_dtype = DType::float32);

/// For a matrix, with a scale and a zero point for each `group_size` elements of a row. An eager
/// call throws ValueError for a NaN in `input`.
[[nodiscard]] Tensor quantize_per_channel_group(const Tensor& input, const Tensor& scales,
                                                const Tensor& zero_points, int64_t quant_min,
                                                int64_t quant_max, DType dtype, int64_t group_size);
/// `zero_points` may be undefined, for zeros.
[[nodiscard]] Tensor dequantize_per_channel_group(const Tensor& input, const Tensor& scales,
                                                  const Tensor& zero_points, int64_t quant_min,
                                                  int64_t quant_max, DType dtype,
                                                  int64_t group_size,
                                                  DType output_dtype = DType::float32);

/// The float64 scale, at least `eps`, and the int64 zero point, both of shape [1], with which the
/// range of codes covers `input` and 0.
[[nodiscard]] std::tuple<Tensor, Tensor> choose_qparams(const Tensor& input, int64_t quant_min,
                                                        int64_t quant_max, double eps, DType dtype);
/// The same with a zero point of 0, or of 128 for uint8.
[[nodiscard]] std::tuple<Tensor, Tensor> choose_qparams_symmetric(const Tensor& input,
                                                                  int64_t quant_min,
                                                                  int64_t quant_max, double eps,
                                                                  DType dtype);
/// For each row, its largest magnitude over 127, and a floating 0. `dtype` must be int8.
[[nodiscard]] std::tuple<Tensor, Tensor> choose_qparams_per_token(const Tensor& input, DType dtype);
/// For each row, the float64 scale and the int64 zero point with which int8 covers it and 0.
[[nodiscard]] std::tuple<Tensor, Tensor> choose_qparams_per_token_asymmetric(const Tensor& input,
                                                                             DType dtype);
/// The name that it has in some exports.
[[nodiscard]] std::tuple<Tensor, Tensor> choose_qparams_per_token_asymmetric_impl(
    const Tensor& input, DType dtype);

/// `to(input, dtype)`, but always a new tensor.
[[nodiscard]] Tensor convert_element_type(const Tensor& input, DType dtype);

// These quantise and dequantise again. The gradient passes unchanged to each element whose code was
// not clamped, and none goes to the scales.

[[nodiscard]] Tensor fake_quant_per_channel(const Tensor& input, const Tensor& scales,
                                            const Tensor& zero_points, int64_t axis,
                                            int64_t quant_min, int64_t quant_max);
[[nodiscard]] Tensor fake_quantize_per_tensor_affine(const Tensor& self, double scale,
                                                     int64_t zero_point, int64_t quant_min,
                                                     int64_t quant_max);
[[nodiscard]] Tensor fake_quantize_per_tensor_affine(const Tensor& self, const Tensor& scale,
                                                     const Tensor& zero_point, int64_t quant_min,
                                                     int64_t quant_max);
[[nodiscard]] Tensor fake_quantize_per_channel_affine(const Tensor& self, const Tensor& scale,
                                                      const Tensor& zero_point, int64_t axis,
                                                      int64_t quant_min, int64_t quant_max);

// The same, with a mask of the elements that were not clamped.

[[nodiscard]] std::tuple<Tensor, Tensor> fake_quantize_per_tensor_affine_cachemask(
    const Tensor& self, double scale, int64_t zero_point, int64_t quant_min, int64_t quant_max);
/// Where the one element of `fake_quant_enabled` is 0, it gives the elements of `self`.
[[nodiscard]] std::tuple<Tensor, Tensor> fake_quantize_per_tensor_affine_cachemask_tensor_qparams(
    const Tensor& self, const Tensor& scale, const Tensor& zero_point,
    const Tensor& fake_quant_enabled, int64_t quant_min, int64_t quant_max);
[[nodiscard]] std::tuple<Tensor, Tensor> fake_quantize_per_channel_affine_cachemask(
    const Tensor& self, const Tensor& scale, const Tensor& zero_point, int64_t axis,
    int64_t quant_min, int64_t quant_max);

}  // namespace strata

#pragma GCC visibility pop
