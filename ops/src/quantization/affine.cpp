// Numbers to codes and back. Each takes PyTorch's steps in PyTorch's dtypes, since a last bit can
// decide which way a code is rounded.
#include <strata/kernels/comparison.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "quantization/quantization.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata::quantization {
namespace {

void require_code_range(int64_t quant_min, int64_t quant_max, DType dtype) {
  require_code_dtype(dtype);
  if (!Scalar(quant_min).fits(dtype) || !Scalar(quant_max).fits(dtype)) {
    throw ValueError("arguments 'quant_min' and 'quant_max' are {} and {}, but {} cannot hold both",
                     quant_min, quant_max, dtype);
  }
}

void require_codes(const Tensor& input, DType dtype) {
  require_code_dtype(dtype);
  if (input.dtype() != dtype) {
    throw TypeError("argument 'input' is {}, but argument 'dtype' is {}; they must be the same",
                    input.dtype(), dtype);
  }
}

Tensor float32_input(const Tensor& input) {
  require_narrow_input(input);
  return widen(input);
}

/// `Number` is a `Scalar`, or a 0-dim float32 tensor.
template <class Number, class Bound>
Tensor quantize_all(const Tensor& input, const Number& inverse, const Number& zero_point,
                    const Bound& quant_min, const Bound& quant_max, DType dtype) {
  return to(clamp(round(float32_input(input) * inverse) + zero_point, quant_min, quant_max), dtype);
}

Tensor quantize_by_numbers(const Tensor& input, double scale, int64_t zero_point, int64_t quant_min,
                           int64_t quant_max, DType dtype) {
  require_code_range(quant_min, quant_max, dtype);
  if (scale == 0) {
    throw ValueError("argument 'scale' is 0, but the input is divided by it");
  }
  return quantize_all<Scalar, Scalar>(input, 1 / scale, zero_point, quant_min, quant_max, dtype);
}

template <class Bound>
Tensor quantize_by_tensors(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                           const Bound& quant_min, const Bound& quant_max, DType dtype) {
  const Tensor inverse = reciprocal(only_element(scale, "scale", DType::float64));
  return quantize_all(input, to(inverse, DType::float32),
                      only_element(zero_point, "zero_point", DType::float32), quant_min, quant_max,
                      dtype);
}

/// `number(x, name, dtype)` gives a scale or a zero point as an operand.
template <class Scale, class ZeroPoint, class AsOperand>
Tensor dequantize_all(const Tensor& input, const Scale& scale, const ZeroPoint& zero_point,
                      DType dtype, std::optional<DType> out_dtype, const AsOperand& number) {
  require_codes(input, dtype);
  const DType result = out_dtype.value_or(DType::float32);
  require_floating(result, "out_dtype");
  const Tensor centred = to(input, result) - number(zero_point, "zero_point", result);
  return to(widen(centred) * number(scale, "scale", accumulation_dtype(result)), result);
}

Tensor dequantize_by_numbers(const Tensor& input, double scale, int64_t zero_point,
                             int64_t /*quant_min*/, int64_t /*quant_max*/, DType dtype,
                             std::optional<DType> out_dtype) {
  return dequantize_all(input, scale, zero_point, dtype, out_dtype,
                        [](const Scalar& x, std::string_view, DType) { return x; });
}

template <class Bound>
Tensor dequantize_by_tensors(const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                             const Bound& /*quant_min*/, const Bound& /*quant_max*/, DType dtype,
                             std::optional<DType> out_dtype) {
  return dequantize_all(input, scale, zero_point, dtype, out_dtype, only_element);
}

void define_per_tensor(Library& lib) {
  const auto define = [&](std::string_view name, std::string_view scale,
                          std::string_view zero_point, std::string_view bound) {
    return lib.define(fmt::format(
        "{0}(Tensor input, {1} scale, {2} zero_point, {3} quant_min, {3} quant_max, ScalarType "
        "dtype{4}) -> Tensor",
        name, scale, zero_point, bound,
        name.starts_with("de") ? ", *, ScalarType? out_dtype=None" : ""));
  };
  define("quantize_per_tensor", "float", "int", "int").composite(quantize_by_numbers);
  define("quantize_per_tensor.tensor", "Tensor", "Tensor", "int")
      .composite([](const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                    const int64_t& quant_min, const int64_t& quant_max, DType dtype) {
        require_code_range(quant_min, quant_max, dtype);
        return quantize_by_tensors<Scalar>(input, scale, zero_point, quant_min, quant_max, dtype);
      });
  define("quantize_per_tensor.tensor2", "Tensor", "Tensor", "Tensor")
      .composite([](const Tensor& input, const Tensor& scale, const Tensor& zero_point,
                    const Tensor& quant_min, const Tensor& quant_max, DType dtype) {
        require_code_dtype(dtype);
        return quantize_by_tensors(input, scale, zero_point,
                                   only_element(quant_min, "quant_min", DType::float32),
                                   only_element(quant_max, "quant_max", DType::float32), dtype);
      });
  define("dequantize_per_tensor", "float", "int", "int").composite(dequantize_by_numbers);
  define("dequantize_per_tensor.tensor", "Tensor", "Tensor", "int")
      .composite(dequantize_by_tensors<int64_t>);
  define("dequantize_per_tensor.tensor2", "Tensor", "Tensor", "Tensor")
      .composite(dequantize_by_tensors<Tensor>);
}

/// For scales and zero points that broadcast. The dtypes are left to promotion.
Tensor scaled_codes(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                    DType result) {
  const Tensor codes = is_storage_dtype(input.dtype()) ? to(input, DType::float32) : input;
  return to((zero_points.defined() ? codes - zero_points : codes) * scales, result);
}

/// Unlike the others, this rounds after it has added the zero points.
Tensor shifted_and_rounded(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                           int64_t quant_min, int64_t quant_max, DType dtype) {
  require_code_range(quant_min, quant_max, dtype);
  return to(clamp(round(input * reciprocal(scales) + zero_points), quant_min, quant_max), dtype);
}

Tensor quantize_channels(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                         int64_t axis, int64_t quant_min, int64_t quant_max, DType dtype) {
  require_code_range(quant_min, quant_max, dtype);
  const Tensor steps = float32_input(input) * reciprocal(along_axis(scales, "scales", input, axis));
  const Tensor codes = round(steps) + along_axis(zero_points, "zero_points", input, axis);
  return to(clamp(codes, quant_min, quant_max), dtype);
}

Tensor dequantize_channels(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                           int64_t axis, int64_t quant_min, int64_t quant_max, DType dtype,
                           std::optional<DType> out_dtype) {
  require_codes(input, dtype);
  require_code_range(quant_min, quant_max, dtype);
  return scaled_codes(
      input, along_axis(scales, "scales", input, axis),
      zero_points.defined() ? along_axis(zero_points, "zero_points", input, axis) : Tensor(),
      out_dtype.value_or(DType::float32));
}

Tensor quantize_tokens(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                       int64_t quant_min, int64_t quant_max, DType dtype) {
  const SymInt tokens = input.dim() == 0 ? 1 : numel(all_but_last(input.sym_sizes(), 1));
  for (const NamedSpec x :
       {NamedSpec{"scales", scales.spec()}, {"zero_points", zero_points.spec()}}) {
    if (!expect(x.spec.numel() == tokens)) {
      throw ShapeError(
          "argument '{}' has shape {}, but needs one element for each row of 'input', of shape {}",
          x.name, x.spec.shape, input.sym_sizes());
    }
  }
  return shifted_and_rounded(input, scales, zero_points, quant_min, quant_max, dtype);
}

/// A matrix as one row for each group.
Tensor group_rows(const Tensor& input, const Tensor& scales, int64_t group_size) {
  require_rank({"input", input.spec()}, 2);
  const SymInt columns = input.sym_size(1);
  const bool has_one_group = scales.dim() > 0 && is_known(scales.sym_size(-1) == 1) &&
                             guard_or_false((columns < group_size) & (columns > 0));
  if (group_size <= 1 || (!has_one_group && !expect(columns % group_size == 0))) {
    throw ShapeError(
        "argument 'group_size' is {}, but must be above 1 and divide the {} columns of 'input'",
        group_size, columns);
  }
  return has_one_group ? input
                       : reshape(input, {input.sym_size(0) * (columns / group_size), group_size});
}

Tensor quantize_groups(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                       int64_t quant_min, int64_t quant_max, DType dtype, int64_t group_size) {
  const Tensor rows = group_rows(input, scales, group_size);
  const Tensor codes = shifted_and_rounded(rows, along_axis(scales, "scales", rows, 0),
                                           along_axis(zero_points, "zero_points", rows, 0),
                                           quant_min, quant_max, dtype);
  if (input.has_data() && any(isnan(input)).item<bool>()) {
    throw ValueError("argument 'input' holds a NaN, which has no code");
  }
  return reshape(codes, input.sym_sizes());
}

Tensor dequantize_groups(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                         int64_t /*quant_min*/, int64_t /*quant_max*/, DType /*dtype*/,
                         int64_t group_size, DType output_dtype) {
  const Tensor rows = group_rows(input, scales, group_size);
  const Tensor numbers = scaled_codes(
      rows, along_axis(scales, "scales", rows, 0),
      zero_points.defined() ? along_axis(zero_points, "zero_points", rows, 0) : Tensor(),
      output_dtype);
  return reshape(numbers, input.sym_sizes());
}

}  // namespace

void require_code_dtype(DType dtype) {
  if ((!is_integer(dtype) || dtype == DType::int64) && dtype != DType::float8_e4m3fn &&
      dtype != DType::float8_e5m2) {
    throw TypeError(
        "argument 'dtype' is {}, but must be uint8, int8, int16, int32, float8_e4m3fn or "
        "float8_e5m2",
        dtype);
  }
}

void require_narrow_input(const Tensor& input) {
  if (input.dtype() != DType::float32 && !is_half_precision(input.dtype())) {
    throw TypeError(
        "argument 'input' is {}, but must be float32, float16 or bfloat16; convert it with to()",
        input.dtype());
  }
}

Tensor only_element(const Tensor& x, std::string_view name, DType dtype) {
  if (!expect(x.spec().numel() == 1)) {
    throw ShapeError("argument '{}' has shape {}, but must have one element", name, x.sym_sizes());
  }
  require_real(x.dtype(), name);
  return to(reshape(detach(x), Shape()), dtype);
}

Tensor along_axis(const Tensor& x, std::string_view name, const Tensor& input, int64_t axis) {
  if (axis < -input.dim() || axis >= input.dim()) {
    throw ShapeError("argument 'axis' is {}, but the input has shape {}", axis, input.sym_sizes());
  }
  Shape shape(input.sym_sizes().size(), 1);
  const SymInt count = shape[wrap_dim(axis, input.dim())] = x.spec().numel();
  if (!is_known(count == 1) && !expect(count == input.sym_size(axis))) {
    throw ShapeError("argument '{}' has shape {}, but needs one element for each of {} channels",
                     name, x.sym_sizes(), input.sym_size(axis));
  }
  return reshape(x, shape);
}

}  // namespace strata::quantization

void strata::define_affine_quantization_ops(Library& quantized) {
  using namespace quantization;
  define_per_tensor(quantized);
  const auto define = [&](std::string_view schema) {
    return quantized.define(
        fmt::format(fmt::runtime(schema), "int quant_min, int quant_max, ScalarType dtype"));
  };
  define(
      "quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis, {}) -> "
      "Tensor")
      .composite(quantize_channels);
  define(
      "dequantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int axis, {}, *, "
      "ScalarType? out_dtype=None) -> Tensor")
      .composite(dequantize_channels);
  define("quantize_per_token(Tensor input, Tensor scales, Tensor zero_points, {}) -> Tensor")
      .composite(quantize_tokens);
  define(
      "dequantize_per_token(Tensor input, Tensor scales, Tensor zero_points, {}, ScalarType "
      "output_dtype) -> Tensor")
      .composite([](const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                    int64_t /*quant_min*/, int64_t /*quant_max*/, DType /*dtype*/,
                    DType result) { return scaled_codes(input, scales, zero_points, result); });
  define(
      "quantize_per_channel_group(Tensor input, Tensor scales, Tensor zero_points, {}, int "
      "group_size) -> Tensor")
      .composite(quantize_groups);
  define(
      "dequantize_per_channel_group(Tensor input, Tensor scales, Tensor? zero_points, {}, int "
      "group_size, ScalarType output_dtype) -> Tensor")
      .composite(dequantize_groups);
  quantized.define("convert_element_type.no_fuse(Tensor input, ScalarType dtype) -> Tensor")
      .composite([](const Tensor& input, DType dtype) { return to_copy(input, dtype); });
}
