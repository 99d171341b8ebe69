// Making complex numbers, and views of memory as another dtype.

#include "../makers.h"

namespace strata::entries {
namespace {

Samples parts_to_join(Sampler& make) {
  return {{values(make, {2, 3}), values(make, {2, 3})},
          {values(make, {3}), values(make, {2, 1})},
          {values(make, {}), values(make, {})}};
}

Samples adjacent_pairs(Sampler& make) {
  return {{values(make, {3, 2})}, {values(make, {2})}, {values(make, {2, 3, 2})}};
}

/// To its own dtype, to bytes, and between a complex dtype and that of its parts.
Samples as_other_dtypes(Sampler& make) {
  const DType dtype = make.dtype();
  Samples samples = {{values(make, {}), dtype}, {values(make, {2, 3}), DType::uint8}};
  if (is_inexact(dtype) && !is_half_precision(dtype)) {
    samples.push_back(
        {values(make, {3, 4}), is_complex(dtype) ? to_real(dtype) : to_complex(dtype)});
  }
  return samples;
}

}  // namespace

Entries complex_numbers() {
  const DTypes part_dtypes = {DType::float32, DType::float64};
  return {
      {"aten::complex", parts_to_join, part_dtypes},
      {"aten::_conj_physical", unary(), complex_dtypes},
      {"aten::view_as_real", unary(), complex_dtypes},
      {"aten::view_as_complex", adjacent_pairs, part_dtypes},
      {"aten::view.dtype", as_other_dtypes, real_and_complex_dtypes, {.widening = false}},
      {"strata::reinterpret", as_other_dtypes, real_and_complex_dtypes, {.widening = false}},
  };
}

}  // namespace strata::entries
