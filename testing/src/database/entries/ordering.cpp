// Sorting, searching, running totals and products.
#include <strata/kernels/factories.h>
#include <strata/kernels/sorting.h>

#include "../makers.h"

namespace strata::entries {
namespace {

Samples top_elements(Sampler& make) {
  return {{values(make, {3, 5}), 2},
          {values(make, {2, 4, 2}), 3, 1, false},
          {values(make, {3}), 0},
          {values(make, {}), 0}};
}

Samples searches(Sampler& make) {
  const auto rising = [&](const Shape& shape) { return std::get<0>(sort(values(make, shape))); };
  const Tensor shuffled = values(make, {4});
  return {{rising({5}), values(make, {2, 3})},
          Sample{rising({2, 4}), values(make, {2, 3})}.with("side", "right"),
          Sample{rising({3}), make({}, -3, 3, DType::float64)}.with("out_int32", true),
          Sample{shuffled, values(make, {3})}.with("sorter", argsort(shuffled))};
}

/// The samples of `maker`, and rows with no zero, one and two.
Maker with_zeros(Maker maker, std::optional<int64_t> dim) {
  return [maker = std::move(maker), dim](Sampler& make) {
    Samples samples = maker(make);
    for (const Tensor& x : {tensor({2, 0, 3}), tensor({{1, 2, 3}, {0, 2, 1}, {2, 0, 0}})}) {
      samples.push_back(dim ? Sample{x.to(make.dtype()), *dim} : Sample{x.to(make.dtype())});
    }
    return samples;
  };
}

Samples recurrences(Sampler& make) {
  return {{values(make, {2, 4}), values(make, {2, 4}), 1, false},
          {values(make, {3, 2}), values(make, {3, 2}), 0, true},
          {values(make, {4}), std::nullopt, -1, true},
          {values(make, {}), values(make, {}), 0, false}};
}

}  // namespace

Entries ordering() {
  return {
      {"aten::sort", varying(along_dim(), "descending", {false, true})},
      {"aten::topk", top_elements},
      {"aten::searchsorted.Tensor", searches},
      {"strata::running_leaders", varying(along_dim(), "largest", {true, false})},
      {"aten::cumsum", sometimes_widened(along_dim()), real_and_complex_dtypes},
      {"aten::cumprod", with_zeros(sometimes_widened(along_dim()), -1), real_and_complex_dtypes},
      {"aten::prod", with_zeros(sometimes_widened(unary()), std::nullopt), real_and_complex_dtypes},
      {"aten::prod.dim_int", with_zeros(sometimes_widened(reduction()), -1),
       real_and_complex_dtypes},
      {"strata::recurrence", recurrences, inexact_dtypes},
  };
}

}  // namespace strata::entries
