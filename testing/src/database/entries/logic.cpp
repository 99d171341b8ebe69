// Comparisons, logic on truth values and on bits, and choosing between values.
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>

#include "../makers.h"

namespace strata::entries {
namespace {

/// With infinities and NaN, in the dtypes that have them.
Samples not_all_finite(Sampler& make) {
  Samples samples = unary()(make);
  if (is_inexact(make.dtype())) {
    const auto whole = [&] { return make({4, 4}, -1, 1, DType::int8).to(make.dtype()); };
    const Tensor dividend = whole();
    samples.push_back({dividend / whole()});
  }
  return samples;
}

Samples clamp(Sampler& make) {
  return {{values(make, {2, 3}), 1, 2},
          {values(make, {19}), -0.5, std::nullopt},
          {values(make, {}), std::nullopt, 1},
          {values(make, {3}), 2, 1}};
}

Samples clamp_by_tensors(Sampler& make) {
  Samples samples = ternary()(make);
  samples.push_back({values(make, {2, 3}), values(make, {3}), std::nullopt});
  samples.push_back({values(make, {19}), std::nullopt, values(make, {19})});
  return samples;
}

Samples where_tensors(Sampler& make) {
  return {{make.mask({4}), values(make, {4}), values(make, {4})},
          {make.mask({2, 3}), values(make, {}), values(make, {3})},
          {make.mask({}), values(make, {2, 1}), values(make, {3})}};
}

/// A condition, and a tensor for the argument `name`.
Maker where_with(const std::string& name) {
  return [=](Sampler& make) {
    return Samples{Sample{make.mask({2, 3})}.with(name, values(make, {2, 3})),
                   Sample{make.mask({2, 1})}.with(name, values(make, {3})),
                   Sample{make.mask({4})}.with(name, values(make, {}))};
  };
}

Samples where_numbers(Sampler& make) {
  return {{make.mask({2, 3}), 1, 2}, {make.mask({4}), -0.5, 2}, {make.mask({}), true, false}};
}

Samples masked(Sampler& make) {
  return {{values(make, {2, 3}), make.mask({2, 3})},
          {values(make, {2, 4}), make.mask({4})},
          {values(make, {3}), make.mask({2, 1})},
          {values(make, {}), make.mask({})}};
}

Samples masked_with_tensor(Sampler& make) {
  return varying(masked, "value", {values(make, {})})(make);
}

}  // namespace

Entries logic() {
  const Maker against_number = varying(unary(), "other", {1, 0, -0.5});
  const Maker with_bits = varying(unary(), "other", {6, true});
  return {
      {"aten::eq.Tensor", binary(), real_and_complex_dtypes},
      {"aten::eq.Scalar", against_number, real_and_complex_dtypes},
      {"aten::ne.Tensor", binary(), real_and_complex_dtypes},
      {"aten::ne.Scalar", against_number, real_and_complex_dtypes},
      {"aten::lt.Tensor", binary()},
      {"aten::lt.Scalar", against_number},
      {"aten::le.Tensor", binary()},
      {"aten::le.Scalar", against_number},
      {"aten::gt.Tensor", binary()},
      {"aten::gt.Scalar", against_number},
      {"aten::ge.Tensor", binary()},
      {"aten::ge.Scalar", against_number},
      {"aten::isnan", not_all_finite, real_and_complex_dtypes},
      {"aten::isinf", not_all_finite, real_and_complex_dtypes},
      {"aten::isfinite", not_all_finite, real_and_complex_dtypes},

      {"aten::logical_not", unary(), real_and_complex_dtypes},
      {"aten::logical_and", binary(), real_and_complex_dtypes},
      {"aten::logical_or", binary(), real_and_complex_dtypes},
      {"aten::logical_xor", binary(), real_and_complex_dtypes},
      {"aten::bitwise_not", unary(), bit_dtypes},
      {"aten::bitwise_left_shift.Tensor", binary(), integer_dtypes},
      {"aten::bitwise_right_shift.Tensor", binary(), integer_dtypes},
      {"aten::bitwise_and.Tensor", binary(), bit_dtypes},
      {"aten::bitwise_and.Scalar", with_bits, bit_dtypes},
      {"aten::bitwise_or.Tensor", binary(), bit_dtypes},
      {"aten::bitwise_or.Scalar", with_bits, bit_dtypes},
      {"aten::bitwise_xor.Tensor", binary(), bit_dtypes},
      {"aten::bitwise_xor.Scalar", with_bits, bit_dtypes},

      {"aten::maximum", binary()},
      {"aten::minimum", binary()},
      {"aten::clamp", clamp},
      {"aten::clamp.Tensor", clamp_by_tensors},
      {"aten::nan_to_num",
       varying(varying(unary(), "nan", {std::nullopt, 1.0}), "posinf", {2.0, std::nullopt}),
       real_and_complex_dtypes},
      {"aten::where.self", where_tensors, real_and_complex_dtypes},
      {"aten::where.ScalarOther", varying(where_with("self"), "other", {2, -0.5}),
       real_and_complex_dtypes},
      {"aten::where.ScalarSelf", varying(where_with("other"), "self", {2, -0.5}),
       real_and_complex_dtypes},
      {"aten::where.Scalar", where_numbers, real_and_complex_dtypes},
      {"aten::masked_fill.Scalar", varying(masked, "value", {2, 0}), real_and_complex_dtypes},
      {"aten::masked_fill.Tensor", masked_with_tensor, real_and_complex_dtypes},
  };
}

}  // namespace strata::entries
