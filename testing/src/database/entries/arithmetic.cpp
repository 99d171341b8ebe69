// Sums, products, quotients, powers and the elementary functions.
#include "../makers.h"

namespace strata::entries {
namespace {

Maker with_number(std::string name = "other") {
  return varying(unary(), std::move(name), {2, -1.5, 3});
}

Maker scaled(Maker maker, std::string name = "alpha") {
  return varying(std::move(maker), std::move(name), {3, 1});
}

Maker rounded(Maker maker) {
  return varying(std::move(maker), "rounding_mode", {"floor", "trunc", std::nullopt});
}

Samples lerp_by_number(Sampler& make) {
  return {{values(make, {2, 3}), values(make, {2, 3}), 0.25},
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
      {"aten::add.Tensor", scaled(binary())},
      {"aten::add.Scalar", scaled(varying(unary(), "other", {2, true, -1.5}))},
      {"aten::sub.Tensor", scaled(binary()), number_dtypes},
      {"aten::sub.Scalar", scaled(with_number()), number_dtypes},
      {"aten::rsub.Tensor", scaled(binary()), number_dtypes},
      {"aten::rsub.Scalar", scaled(with_number()), number_dtypes},
      {"aten::mul.Tensor", binary()},
      {"aten::mul.Scalar", varying(unary(), "other", {2, true, -1.5})},
      {"aten::div.Tensor", quotient},
      {"aten::div.Scalar", with_number()},
      {"aten::div.Tensor_mode", rounded(quotient), number_dtypes},
      {"aten::div.Scalar_mode", rounded(with_number())},
      {"aten::remainder.Tensor", quotient, number_dtypes},
      {"aten::remainder.Scalar", with_number()},
      {"aten::fmod.Tensor", quotient, number_dtypes},
      {"aten::fmod.Scalar", with_number()},
      {"aten::lerp.Tensor", ternary({}, {}, {.low = 0, .high = 1}), floating_dtypes},
      {"aten::lerp.Scalar", lerp_by_number, floating_dtypes},
      {"aten::addcmul", scaled(ternary(), "value"), number_dtypes},
      {"aten::addcdiv", scaled(ternary({}, {}, away_from_zero), "value"), floating_dtypes},
      {"aten::neg", unary(), number_dtypes},
      {"aten::abs", unary(), number_dtypes},
      {"aten::sign", unary()},
      {"aten::ceil", unary(), number_dtypes},
      {"aten::floor", unary(), number_dtypes},
      {"aten::trunc", unary(), number_dtypes},
      {"aten::round", unary(), number_dtypes},
      {"aten::round.decimals", varying(unary(), "decimals", {1, 0, -1}), floating_dtypes},

      {"aten::pow.Tensor_Tensor", binary(positive), number_dtypes},
      {"aten::pow.Tensor_Scalar",
       varying(unary(positive), "exponent", {2, 1, 3, 0, 0.5, -0.5, -1.0, 1.7})},
      {"aten::pow.Scalar",
       [](Sampler& make) { return Samples{{2, values(make, {2, 3})}, {0.5, values(make, {})}}; }},
      {"aten::reciprocal", unary(away_from_zero)},
      {"aten::sqrt", unary(positive)},
      {"aten::rsqrt", unary(positive)},
      {"aten::exp", unary()},
      {"aten::log", unary(positive)},
      {"aten::expm1", unary()},
      {"aten::log1p", unary(positive)},
      {"aten::log2", unary(positive)},
      {"aten::log10", unary(positive)},
      {"aten::sin", unary()},
      {"aten::cos", unary()},
      {"aten::tan", unary(within_one)},
      {"aten::asin", unary(within_one)},
      {"aten::acos", unary(within_one)},
      {"aten::atan", unary()},
      {"aten::atan2", binary(away_from_zero)},
      {"aten::sinh", unary()},
      {"aten::cosh", unary()},
      {"aten::asinh", unary()},
      {"aten::acosh", unary({.low = 1.5, .high = 4})},
      {"aten::atanh", unary(within_one)},
      {"aten::erf", unary()},
      {"aten::erfc", unary()},
      {"aten::erfinv", unary({.low = -0.9, .high = 0.9})},
      {"aten::lgamma", unary(positive)},
      {"aten::polygamma", polygamma},
      {"aten::logaddexp", binary(), floating_dtypes},
      {"aten::hypot", binary(away_from_zero), floating_dtypes},
      {"aten::copysign.Tensor", binary(away_from_zero, away_from_zero)},
  };
}

}  // namespace strata::entries
