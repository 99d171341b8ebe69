// The fused primitives beneath attention.
#include "../makers.h"

namespace strata::entries {
namespace {

constexpr Domain modest = {.low = -1, .high = 1};

Samples forward(Sampler& make) {
  const auto attend = [&](const Shape& query, const Shape& key, const Shape& value,
                          const Value& mask, bool is_causal) {
    return Sample{values(make, query, modest),
                  values(make, key, modest),
                  values(make, value),
                  mask,
                  is_causal,
                  0.7};
  };
  return {attend({2, 3, 2}, {2, 2, 2}, {2, 2, 3}, std::nullopt, false),
          attend({3, 2}, {3, 2}, {3, 2}, std::nullopt, true),
          attend({2, 2, 2}, {2, 3, 2}, {2, 3, 1}, values(make, {2, 3}, modest), false),
          attend({4, 1}, {2, 1}, {2, 2}, make.mask({4, 2}), false)};
}

Samples backward(Sampler& make) {
  Samples samples = forward(make);
  for (Sample& sample : samples) {
    const Values results = get_op("strata::attention").call(sample.args);
    for (const size_t like : {1, 0, 2}) {  // The shift, the gradient and the baseline.
      sample.args.emplace_back(values(make, results[like].as<Tensor>().sym_sizes(), modest));
    }
  }
  return samples;
}

}  // namespace

Entries attention() {
  const DTypes wide = {DType::float32, DType::float64};
  return {
      {"strata::attention", forward, wide},
      {"strata::attention_backward", backward, wide},
  };
}

}  // namespace strata::entries
