// Sums, means, spreads, extremes and truth.
#include "../makers.h"

namespace strata::entries {
namespace {

/// `reduction_over_dims`, and a call without the list.
Samples over_dims_or_all(Sampler& make) {
  Samples samples = reduction_over_dims()(make);
  samples.push_back({values(make, {2, 3}), std::nullopt, true});
  return samples;
}

Samples over_dim_or_all(Sampler& make) {
  Samples samples = reduction()(make);
  samples.push_back({values(make, {2, 3})});
  samples.push_back({values(make, {2, 3}), std::nullopt, true});
  return samples;
}

Samples spread(Sampler& make) {
  return {
      {values(make, {5})},
      Sample{values(make, {2, 3}), Dims{1}}.with("correction", 0),
      Sample{values(make, {2, 2, 3}), Dims{0, 2}}.with("correction", 1.5).with("keepdim", true)};
}

}  // namespace

Entries reductions() {
  return {
      {"aten::sum", sometimes_widened(unary()), real_and_complex_dtypes},
      {"aten::sum.dim_IntList", sometimes_widened(over_dims_or_all), real_and_complex_dtypes},
      {"aten::mean", sometimes_widened(unary()), inexact_dtypes},
      {"aten::mean.dim", sometimes_widened(over_dims_or_all), inexact_dtypes},
      {"aten::var.correction", spread, inexact_dtypes},
      {"aten::std.correction", spread, inexact_dtypes},
      {"aten::amax", reduction_over_dims()},
      {"aten::amin", reduction_over_dims()},
      {"aten::max.dim", reduction()},
      {"aten::min.dim", reduction()},
      {"aten::argmax", over_dim_or_all},
      {"aten::argmin", over_dim_or_all},
      {"aten::any.dims", over_dims_or_all, real_and_complex_dtypes},
      {"aten::all.dims", over_dims_or_all, real_and_complex_dtypes},
  };
}

}  // namespace strata::entries
