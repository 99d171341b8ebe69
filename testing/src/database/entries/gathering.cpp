// Gathering, scattering, and bags of rows.
#include <strata/kernels/factories.h>

#include "../makers.h"

namespace strata::entries {
namespace {

Samples gather(Sampler& make) {
  return {{values(make, {3, 4}), 0, make.indices({5, 3}, 3)},
          {values(make, {2, 3, 2}), 1, make.indices({2, 2, 2}, 3).to(DType::int32)},
          {values(make, {4}), -1, make.indices({}, 4)},
          {values(make, {}), 0, make.indices({2}, 1)}};
}

// No position repeats, since both values would get the gradient.
Samples scatter(Sampler& make) {
  return {{values(make, {2, 4}), 1, tensor({{3, 0}, {1, 2}}), values(make, {3, 3})},
          {values(make, {3, 2}), 0, tensor({{2, 0}}, DType::int32), values(make, {1, 2})},
          {values(make, {}), 0, make.indices({1}, 1), values(make, {})}};
}

Samples scatter_add(Sampler& make) {
  return {{values(make, {3, 2}), 0, make.indices({4, 2}, 3), values(make, {5, 3})},
          {values(make, {3}), -1, make.indices({}, 3), values(make, {2})},
          {values(make, {}), 0, make.indices({2}, 1), values(make, {2})}};
}

Samples scatter_reduce(Sampler& make) {
  std::vector<Value> names = {"sum", "prod"};
  if (!is_complex(make.dtype())) {
    names.insert(names.end(), {"amax", "amin"});
  }
  if (make.dtype() != DType::boolean) {
    names.emplace_back("mean");
  }
  Samples samples;
  for (const Value& name : names) {
    samples.push_back({values(make, {}), 0, make.indices({2}, 1), values(make, {2}), name});
    samples.push_back(
        Sample{values(make, {2, 3}), 1, make.indices({2, 3}, 3), values(make, {2, 4}), name}.with(
            "include_self", false));
  }
  return samples;
}

Samples masked_scatter(Sampler& make) {
  return {{values(make, {2, 3}), make.mask({2, 3}), values(make, {7})},
          {values(make, {3}), make.mask({2, 1}), values(make, {3, 2})},
          {values(make, {}), make.mask({}), values(make, {})}};
}

Samples repeat_interleave(Sampler& make) {
  const Tensor counts = tensor({2, 0, 3}, make.dtype());
  return {{counts}, Sample{counts}.with("output_size", 5)};
}

Samples bag_numbers(Sampler& make) {
  return {{tensor({0, 2, 2, 3}, make.dtype()), 5}, {tensor({{0, 1}, {0, 4}}, make.dtype()), 4}};
}

Samples bags(Sampler& make) {
  return {{values(make, {4, 3}), make.indices({5}, 4), make.indices({5}, 6), 6},
          {values(make, {3, 1}), make.indices({4}, 3).to(DType::int32), make.indices({4}, 2), 2}};
}

Samples weighted_bags(Sampler& make) {
  Samples samples = bags(make);
  samples.push_back(
      {values(make, {4, 3}), make.indices({5}, 4), make.indices({5}, 2), 2, values(make, {5})});
  return samples;
}

}  // namespace

Entries gathering() {
  const DTypes index_dtypes = {DType::int32, DType::int64};
  return {
      {"aten::gather", gather, real_and_complex_dtypes},
      {"aten::scatter.src", scatter, real_and_complex_dtypes},
      {"aten::scatter_add", scatter_add, real_and_complex_dtypes},
      {"aten::scatter_reduce.two", scatter_reduce, real_and_complex_dtypes},
      {"aten::masked_scatter", masked_scatter, real_and_complex_dtypes},
      {"aten::repeat_interleave.Tensor", repeat_interleave, index_dtypes},
      {"strata::bag_numbers", bag_numbers, index_dtypes},
      {"strata::bag_sum", weighted_bags, floating_dtypes},
      {"strata::bag_argmax", bags, floating_dtypes},
  };
}

}  // namespace strata::entries
