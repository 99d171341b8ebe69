// Choosing scales and zero points from the data.
#include <strata/kernels/comparison.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <limits>

#include "quantization/quantization.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata::quantization {
namespace {

using Qparams = std::tuple<Tensor, Tensor>;

/// The least and the greatest of `input` and 0, along `dims`.
std::pair<Tensor, Tensor> range_with_zero(const Tensor& input, const DimList& dims) {
  return {clamp_max(amin(input, dims, true), 0), clamp_min(amax(input, dims, true), 0)};
}

template <bool IsSymmetric>
Qparams choose_for_tensor(const Tensor& input, int64_t quant_min, int64_t quant_max, double eps,
                          DType dtype) {
  require_narrow_input(input);
  require_code_dtype(dtype);
  if (quant_min > 0 || quant_max < 0 || quant_min == quant_max) {
    throw ValueError(
        "arguments 'quant_min' and 'quant_max' are {} and {}, but must be a range that includes 0",
        quant_min, quant_max);
  }
  const auto [low, high] = range_with_zero(input, {});
  const double steps = static_cast<double>(quant_max) - static_cast<double>(quant_min);
  const Tensor step = IsSymmetric ? maximum(-low, high) / (steps / 2) : (high - low) / steps;
  const Tensor scale = reshape(clamp_min(widen(step), eps), {1});
  const Tensor zero_point =
      IsSymmetric ? full({1}, dtype == DType::uint8 ? 128 : 0, {DType::int64, input.device()})
                  : clamp(quant_min - to(round(reshape(low, {1}) / scale), DType::int64), quant_min,
                          quant_max);
  return {to(scale, DType::float64), zero_point};
}

Qparams choose_for_tokens(const Tensor& input, DType dtype) {
  require_floating(input.dtype(), "input");
  if (dtype != DType::int8) {
    throw TypeError("argument 'dtype' is {}, but must be int8", dtype);
  }
  const Tensor scales = clamp_min(widen_range(amax(abs(input), -1, true)), 1e-5) / INT8_MAX;
  return {scales, zeros_like(scales)};
}

Qparams choose_asymmetric_for_tokens(const Tensor& input, DType /*dtype*/) {
  require_floating(input.dtype(), "input");
  const auto [low, high] = range_with_zero(input, -1);
  const Tensor scales = clamp_min((high - low) / 255.0, std::numeric_limits<float>::epsilon());
  const Tensor lowest = low / scales;
  const Tensor highest = high / scales;
  // It is worked out from the end that has the smaller rounding error.
  const Tensor zero_points =
      where((lowest + INT8_MIN) + (highest + INT8_MAX) > 0, INT8_MIN - lowest, INT8_MAX - highest);
  return {to(scales, DType::float64),
          to(round(clamp(zero_points, INT8_MIN, INT8_MAX)), DType::int64)};
}

}  // namespace
}  // namespace strata::quantization

void strata::define_qparams_ops(Library& quantized) {
  using namespace quantization;
  const auto define = [&](std::string_view name, std::string_view range) {
    return quantized.define(
        fmt::format("{}(Tensor input, {}ScalarType dtype) -> (Tensor, Tensor)", name, range));
  };
  constexpr std::string_view range = "int quant_min, int quant_max, float eps, ";
  define("choose_qparams.tensor", range).composite(choose_for_tensor<false>);
  define("choose_qparams_symmetric.tensor", range).composite(choose_for_tensor<true>);
  define("choose_qparams_per_token", "").composite(choose_for_tokens);
  define("choose_qparams_per_token_asymmetric", "").composite(choose_asymmetric_for_tokens);
  define("_choose_qparams_per_token_asymmetric_impl", "").composite(choose_asymmetric_for_tokens);
}
