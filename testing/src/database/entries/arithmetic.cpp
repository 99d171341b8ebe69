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

}  // namespace

Entries arithmetic() {
  const Maker quotient = binary({}, away_from_zero);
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
      {"aten::lerp.Tensor", ternary({}, {}, {.low = 0, .high = 1}), floating_dtypes},
      {"aten::lerp.Scalar", lerp_by_number, floating_dtypes},
      {"aten::addcmul", scaled(ternary(), "value"), number_dtypes},
      {"aten::addcdiv", scaled(ternary({}, {}, away_from_zero), "value"), floating_dtypes},
      {"aten::neg", unary(), number_dtypes},
      {"aten::abs", unary(), number_dtypes},
      {"aten::sign", unary()},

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
      {"aten::sin", unary()},
      {"aten::cos", unary()},
      {"aten::erf", unary()},
  };
}

}  // namespace strata::entries
