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

/// Also with keys and values that the heads share.
Samples broadcasting(Sampler& make) {
  Samples samples = forward(make);
  samples.push_back({values(make, {2, 2, 2}, modest), values(make, {1, 2, 2}, modest),
                     values(make, {2, 1}), std::nullopt, false, 0.7});
  return samples;
}

Samples with_dropout(Sampler& make) {
  Samples samples = broadcasting(make);
  for (Sample& sample : samples) {
    Shape scores = sample.args[0].as<Tensor>().sym_sizes();
    scores.back() = sample.args[1].as<Tensor>().sym_size(-2);
    sample.args.emplace_back(make.mask(scores));
    sample.args.emplace_back(1.5);
  }
  return samples;
}

Samples recompute_backward(Sampler& make) {
  Samples samples;
  for (Sample& sample : with_dropout(make)) {
    Shape shape = sample.args[0].as<Tensor>().sym_sizes();
    shape.back() = sample.args[2].as<Tensor>().sym_size(-1);
    sample.args.emplace_back(values(make, shape, modest));
    shape.back() = 1;
    const size_t number = samples.size();
    if (number % 2 == 0) {
      sample.args[6] = Value();
    }
    sample.args.push_back(number < 3 ? Value(make(shape, -1, 1, accumulation_dtype(make.dtype())))
                                     : Value());
    sample.args.emplace_back(number == 1 || number == 2);
    samples.push_back(sample);
  }
  return samples;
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
      {"strata::attention", broadcasting, floating_dtypes},
      {"strata::dropout_attention", with_dropout, floating_dtypes},
      {"strata::attention_recompute_backward", recompute_backward, floating_dtypes},
      {"strata::attention_backward", backward, wide},
  };
}

}  // namespace strata::entries
