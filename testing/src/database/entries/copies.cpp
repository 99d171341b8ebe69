// Copying, filling and joining.
#include "../makers.h"

namespace strata::entries {
namespace {

Samples copy(Sampler& make) {
  return {{values(make, {2, 3}), values(make, {2, 3})},
          {values(make, {2, 3}), make({3}, 0, 3, DType::float64)},
          {values(make, {4}), make({}, 0, 3, DType::int32)},
          {values(make, {}), values(make, {})}};
}

Samples to_copy(Sampler& make) {
  return {{values(make, {2, 3})},
          Sample{values(make, {4})}.with("dtype", DType::float64),
          Sample{values(make, {})}.with("dtype", DType::int32).with("device", Device()),
          Sample{values(make, {2, 3, 1, 2})}.with("memory_format", MemoryFormat::channels_last)};
}

Samples fill_with_tensor(Sampler& make) {
  return varying(unary(), "value", {values(make, {}), make({}, 0, 3, DType::float64)})(make);
}

Samples cat(Sampler& make) {
  using List = std::vector<Tensor>;
  return {{List{values(make, {2, 3}), values(make, {2, 3})}},
          {List{values(make, {2, 1}), values(make, {2, 0}), values(make, {2, 3})}, 1},
          {List{values(make, {2}), make({3}, -3, 3, DType::float32)}, -1},
          {List{values(make, {2, 1, 2})}, 1}};
}

}  // namespace

Entries copies() {
  return {
      {"aten::copy", copy, real_and_complex_dtypes},
      // It has the elements of one argument and the gradient of the other, on purpose.
      {"strata::with_elements", copy, real_and_complex_dtypes, {.gradient = false}},
      {"aten::clone", in_formats(), real_and_complex_dtypes},
      {"aten::_to_copy", to_copy, real_and_complex_dtypes},
      {"aten::fill.Scalar", also_complex(varying(unary(), "value", {2, 0, 1.5}), "value"),
       real_and_complex_dtypes},
      {"aten::fill.Tensor", fill_with_tensor, real_and_complex_dtypes},
      {"aten::zero", unary(), real_and_complex_dtypes},
      {"aten::cat", cat, real_and_complex_dtypes},
  };
}

}  // namespace strata::entries
