// Quantising and dequantising at once, with the gradient of the identity, for training.
#include <strata/kernels/bitwise.h>
#include <strata/kernels/comparison.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "quantization/quantization.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata::quantization {
namespace {

/// The result, and where it has a gradient.
using FakeQuantized = std::tuple<Tensor, Tensor>;

/// What ATen's operators do, unlike that of `quantized_decomposed`, is give NaN the lowest code.
enum class OnNan : uint8_t { keeps, lowest };

/// `scale` and `zero_point` broadcast, and have no history.
FakeQuantized fake_quantize(const Tensor& self, const Tensor& scale, const Tensor& zero_point,
                            int64_t quant_min, int64_t quant_max, OnNan on_nan,
                            bool rounds_last = false) {
  require_floating(self.dtype(), "self");
  if (quant_min > quant_max) {
    throw ValueError("argument 'quant_min' is {}, which is above 'quant_max', {}", quant_min,
                     quant_max);
  }
  const Tensor wide = widen(detach(self));
  const Tensor shift = to(zero_point, wide.dtype());
  const Tensor steps = wide * to(reciprocal(scale), wide.dtype());
  const Tensor codes = rounds_last ? round(steps + shift) : round(steps) + shift;
  const Tensor is_above_least = codes >= quant_min;
  const Tensor mask = logical_and(is_above_least, codes <= quant_max);
  const Tensor clamped =
      clamp(on_nan == OnNan::lowest ? where(is_above_least, codes, quant_min) : codes, quant_min,
            quant_max);
  // The difference from a zero point that is not whole would be rounded in float32.
  const Tensor centred = (rounds_last ? to_double(clamped) : clamped) - shift;
  const Tensor values = to(centred * to(scale, wide.dtype()), self.dtype());
  // Whatever is not clamped is finite, so this adds exactly 0.
  const Tensor passed = where(mask, self, 0);
  return {values + (passed - detach(passed)), mask};
}

FakeQuantized fake_quantize_by_numbers(const Tensor& self, double scale, int64_t zero_point,
                                       int64_t quant_min, int64_t quant_max) {
  if (zero_point < quant_min || zero_point > quant_max) {
    throw ValueError(
        "argument 'zero_point' is {}, but must lie from 'quant_min', {}, to 'quant_max', {}",
        zero_point, quant_min, quant_max);
  }
  return fake_quantize(self, full({}, scale, {DType::float32, self.device()}),
                       full({}, zero_point, {DType::int64, self.device()}), quant_min, quant_max,
                       OnNan::lowest);
}

FakeQuantized fake_quantize_by_tensors(const Tensor& self, const Tensor& scale,
                                       const Tensor& zero_point, int64_t quant_min,
                                       int64_t quant_max) {
  return fake_quantize(self, only_element(scale, "scale", DType::float32),
                       only_element(zero_point, "zero_point", DType::int32), quant_min, quant_max,
                       OnNan::lowest);
}

FakeQuantized fake_quantize_if(const Tensor& self, const Tensor& scale, const Tensor& zero_point,
                               const Tensor& enabled, int64_t quant_min, int64_t quant_max) {
  const auto [values, mask] =
      fake_quantize_by_tensors(self, scale, zero_point, quant_min, quant_max);
  const Tensor is_off = only_element(enabled, "fake_quant_enabled", DType::int64) < 1;
  return {where(is_off, self, values), logical_or(is_off, mask)};
}

FakeQuantized fake_quantize_channels(const Tensor& self, const Tensor& scale,
                                     const Tensor& zero_point, int64_t axis, int64_t quant_min,
                                     int64_t quant_max) {
  require_rank({"scale", scale.spec()}, 1);
  require_shape({"zero_point", zero_point.spec()}, scale.sym_sizes());
  require_floating(scale.dtype(), "scale");
  require_real(zero_point.dtype(), "zero_point");
  return fake_quantize(self, along_axis(to(detach(scale), DType::float32), "scale", self, axis),
                       along_axis(detach(zero_point), "zero_point", self, axis), quant_min,
                       quant_max, OnNan::lowest, !is_integer(zero_point.dtype()));
}

Tensor fake_quantize_decomposed(const Tensor& input, const Tensor& scales,
                                const Tensor& zero_points, int64_t axis, int64_t quant_min,
                                int64_t quant_max) {
  require_narrow_input(input);
  return std::get<0>(
      fake_quantize(input, along_axis(to(detach(scales), DType::float32), "scales", input, axis),
                    along_axis(to(zero_points, DType::int32), "zero_points", input, axis),
                    quant_min, quant_max, OnNan::keeps));
}

template <class... Args>
auto without_mask(FakeQuantized (*with_mask)(Args...)) {
  return [with_mask](Args... args) { return std::get<0>(with_mask(args...)); };
}

}  // namespace
}  // namespace strata::quantization

void strata::define_fake_quantization_ops(Library& aten, Library& quantized) {
  using namespace quantization;
  const auto define = [&](std::string_view name, std::string_view qparams, bool has_mask) {
    return aten.define(fmt::format("{}(Tensor self, {}, int quant_min, int quant_max) -> {}", name,
                                   qparams, has_mask ? "(Tensor output, Tensor mask)" : "Tensor"));
  };
  constexpr std::string_view numbers = "float scale, int zero_point";
  constexpr std::string_view channels = "Tensor scale, Tensor zero_point, int axis";
  define("fake_quantize_per_tensor_affine", numbers, false)
      .composite(without_mask(fake_quantize_by_numbers));
  define("fake_quantize_per_tensor_affine_cachemask", numbers, true)
      .composite(fake_quantize_by_numbers);
  define("fake_quantize_per_tensor_affine.tensor_qparams", "Tensor scale, Tensor zero_point", false)
      .composite(without_mask(fake_quantize_by_tensors));
  define("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
         "Tensor scale, Tensor zero_point, Tensor fake_quant_enabled", true)
      .composite(fake_quantize_if);
  define("fake_quantize_per_channel_affine", channels, false)
      .composite(without_mask(fake_quantize_channels));
  define("fake_quantize_per_channel_affine_cachemask", channels, true)
      .composite(fake_quantize_channels);
  quantized
      .define(
          "fake_quant_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis, int "
          "quant_min, int quant_max) -> Tensor")
      .composite(fake_quantize_decomposed);
}
