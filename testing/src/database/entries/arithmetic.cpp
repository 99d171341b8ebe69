// Sums, products, quotients, powers and the elementary functions.
#include "../makers.h"

namespace strata::entries {
namespace {

Maker with_number() { return also_complex(varying(unary(), "other", {2, -1.5, 3}), "other"); }

Maker scaled(Maker maker, const std::string& name = "alpha") {
  return also_complex(varying(std::move(maker), name, {3, 1}), name);
}

Maker rounded(Maker maker) {
  return varying(std::move(maker), "rounding_mode", {"floor", "trunc", std::nullopt});
}

Samples lerp_by_number(Sampler& make) {
  return {Sample{values(make, {2, 3}), values(make, {2, 3})}.with("weight", 0.25),
          {values(make, {3}), values(make, {2, 1}), 0.75},
          {values(make, {}), values(make, {}), 2}};
}

Samples polygamma(Sampler& make) {
  const auto sample = [&](int64_t n, const Shape& shape) {
    return Sample{n, values(make, shape, {.low = 1, .high = 4})};
  };
  return {sample(0, {2, 3}), sample(1, {4}), sample(2, {})};
}

}  // namespace

Entries arithmetic() {
  const Maker quotient = binary({}, away_from_zero);
  constexpr Domain within_one = {.low = -0.8, .high = 0.8};
  return {
      {"aten::add.Tensor", scaled(binary()), real_and_complex_dtypes},
      {"aten::add.Scalar", scaled(varying(unary(), "other", {2, true, -1.5})),
       real_and_complex_dtypes},
      {"aten::sub.Tensor", scaled(binary()), number_and_complex_dtypes},
      {"aten::sub.Scalar", scaled(with_number()), number_and_complex_dtypes},
      {"aten::rsub.Tensor", scaled(binary()), number_and_complex_dtypes},
      {"aten::rsub.Scalar", scaled(with_number()), number_and_complex_dtypes},
      {"aten::mul.Tensor", binary(), real_and_complex_dtypes},
      {"aten::mul.Scalar", also_complex(varying(unary(), "other", {2, true, -1.5}), "other"),
       real_and_complex_dtypes},
      {"aten::div.Tensor", quotient, real_and_complex_dtypes},
      {"aten::div.Scalar", with_number(), real_and_complex_dtypes},
      {"aten::div.Tensor_mode", rounded(quotient), number_dtypes},
      {"aten::div.Scalar_mode", rounded(with_number())},
      {"aten::remainder.Tensor", quotient, number_dtypes},
      {"aten::remainder.Scalar", with_number()},
      {"aten::fmod.Tensor", quotient, number_dtypes},
      {"aten::fmod.Scalar", with_number()},
      {"aten::lerp.Tensor", ternary({}, {}, {.low = 0, .high = 1}), inexact_dtypes},
      {"aten::lerp.Scalar", also_complex(lerp_by_number, "weight"), inexact_dtypes},
      {"aten::addcmul", scaled(ternary(), "value"), number_and_complex_dtypes},
      {"aten::addcdiv", scaled(ternary({}, {}, away_from_zero), "value"), inexact_dtypes},
      {"aten::neg", unary(), number_and_complex_dtypes},
      {"aten::abs", unary(), number_and_complex_dtypes},
      {"aten::sign", unary()},
      {"aten::ceil", unary(), number_dtypes},
      {"aten::floor", unary(), number_dtypes},
      {"aten::trunc", unary(), number_dtypes},
      {"aten::round", unary(), number_dtypes},
      {"aten::round.decimals", varying(unary(), "decimals", {1, 0, -1}), floating_dtypes},

      {"aten::pow.Tensor_Tensor", binary(positive), number_and_complex_dtypes},
      {"aten::pow.Tensor_Scalar",
       also_complex(varying(unary(positive), "exponent", {2, 1, 3, 0, 0.5, -0.5, -1.0, 1.7}),
                    "exponent"),
       real_and_complex_dtypes},
      {"aten::pow.Scalar",
       also_complex(
           [](Sampler& make) {
             return Samples{Sample{}.with("self", 2).with("exponent", values(make, {2, 3})),
                            {0.5, values(make, {})}};
           },
           "self"),
       real_and_complex_dtypes},
      {"aten::reciprocal", unary(away_from_zero), real_and_complex_dtypes},
      {"aten::sqrt", unary(positive), real_and_complex_dtypes},
      {"aten::rsqrt", unary(positive), real_and_complex_dtypes},
      {"aten::exp", unary(), real_and_complex_dtypes},
      {"aten::log", unary(positive), real_and_complex_dtypes},
      {"aten::expm1", unary(), real_and_complex_dtypes},
      {"aten::log1p", unary(positive), real_and_complex_dtypes},
      {"aten::log2", unary(positive), real_and_complex_dtypes},
      {"aten::log10", unary(positive), real_and_complex_dtypes},
      {"aten::sin", unary(), real_and_complex_dtypes},
      {"aten::cos", unary(), real_and_complex_dtypes},
      {"aten::tan", unary(within_one), real_and_complex_dtypes},
      {"aten::asin", unary(within_one), real_and_complex_dtypes},
      {"aten::acos", unary(within_one), real_and_complex_dtypes},
      {"aten::atan", unary(), real_and_complex_dtypes},
      {"aten::atan2", binary(away_from_zero)},
      {"aten::sinh", unary(), real_and_complex_dtypes},
      {"aten::cosh", unary(), real_and_complex_dtypes},
      {"aten::asinh", unary(), real_and_complex_dtypes},
      {"aten::acosh", unary({.low = 1.5, .high = 4}), real_and_complex_dtypes},
      {"aten::atanh", unary(within_one), real_and_complex_dtypes},
      {"aten::erf", unary()},
      {"aten::erfc", unary()},
      {"aten::erfinv", unary({.low = -0.9, .high = 0.9})},
      {"aten::lgamma", unary(positive)},
      {"aten::polygamma", polygamma},
      {"aten::logaddexp", binary(), inexact_dtypes},
      {"aten::hypot", binary(away_from_zero), floating_dtypes},
      {"aten::copysign.Tensor", binary(away_from_zero, away_from_zero)},
  };
}

}  // namespace strata::entries
