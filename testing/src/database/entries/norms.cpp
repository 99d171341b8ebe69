// Norms, distances, and the primitives beneath layer, group and RMS normalization.
#include <limits>

#include "../makers.h"

namespace strata::entries {
namespace {

Samples standardize(Sampler& make) {
  return {
      {values(make, {2, 1, 4, 1}), values(make, {1, 4, 1}), values(make, {1, 4, 1}), true, 1e-2},
      {values(make, {2, 2, 2, 2}), values(make, {2, 2, 1}), std::nullopt, true, 0.5},
      {values(make, {2, 1, 3, 1}), std::nullopt, std::nullopt, false, 0.1}};
}

Samples standardize_backward(Sampler& make) {
  Samples samples;
  for (const Sample& forward : standardize(make)) {
    const Shape shape = forward.args[0].as<Tensor>().sym_sizes();
    const Shape per_row = {shape[0], shape[1], 1, 1};
    const auto statistic = [&](double low, double high) {
      return make(per_row, low, high, accumulation_dtype(make.dtype()));
    };
    samples.push_back({values(make, shape), statistic(-3, 3), statistic(-3, 3), forward.args[0],
                       statistic(-3, 3), statistic(0.9, 2), forward.args[1], forward.args[3]});
  }
  return samples;
}

Samples vector_norm(Sampler& make) {
  const auto of_order = [&](double p, const Shape& shape, const Dims& dim, bool keepdim) {
    return Sample{values(make, shape, away_from_zero), p, dim, keepdim};
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return {of_order(2, {2, 3}, {1}, false),
          of_order(2, {2, 2, 2}, {0, 2}, true).with("dtype", widest_like(make)),
          of_order(1, {4}, {}, false),
          of_order(3, {3, 2}, {0}, true),
          of_order(0.5, {3}, {0}, false),
          of_order(-2, {2, 2}, {}, false),
          of_order(0, {3}, {0}, false),
          of_order(infinity, {2, 3}, {1}, false),
          of_order(-infinity, {3}, {}, true),
          of_order(2, {}, {}, false)};
}

// The two sets of points lie apart, clear of the kinks where coordinates meet.
constexpr Domain negative = {.low = -3, .high = -0.5};

Samples cdist(Sampler& make) {
  const auto between = [&](const Shape& x1, const Shape& x2, double p) {
    return Sample{values(make, x1, positive), values(make, x2, negative), p, std::nullopt};
  };
  return {between({2, 3}, {3, 3}, 2),
          between({2, 2, 2}, {3, 2}, 1),
          between({1, 2}, {2, 2, 2}, 2.5),
          between({2, 2}, {1, 2}, 0.5),
          between({2, 2}, {1, 2}, 0),
          between({2, 3}, {2, 3}, std::numeric_limits<double>::infinity())};
}

// The last order is left out: its slopes jump as soon as a distance moves without its points.
Samples cdist_backward(Sampler& make) {
  Samples forwards = cdist(make);
  forwards.pop_back();
  Samples samples;
  for (const Sample& forward : forwards) {
    const Tensor distances = get_op("aten::_cdist_forward").call(forward.args)[0].as<Tensor>();
    samples.push_back({values(make, distances.sym_sizes()), forward.args[0], forward.args[1],
                       forward.args[2], distances});
  }
  return samples;
}

}  // namespace

Entries norms() {
  const DTypes wide = {DType::float32, DType::float64};
  return {
      {"aten::linalg_vector_norm", vector_norm, inexact_dtypes},
      {"aten::_cdist_forward", cdist, floating_dtypes},
      {"aten::_cdist_backward", cdist_backward, wide},
      {"strata::standardize", standardize, floating_dtypes},
      {"strata::standardize_backward", standardize_backward, floating_dtypes},
  };
}

}  // namespace strata::entries
