// What networks are made of: matrix products, normalization and losses.
#include "../makers.h"

namespace strata::entries {
namespace {

Samples mm(Sampler& make) {
  return {{values(make, {2, 3}), values(make, {3, 4})},
          {values(make, {3, 3}), values(make, {3, 3})},
          {values(make, {1, 4}), values(make, {4, 1})}};
}

Samples bmm(Sampler& make) {
  return {{values(make, {2, 1, 3}), values(make, {2, 3, 4})},
          {values(make, {3, 2, 2}), values(make, {3, 2, 2})}};
}

Samples trilinear(Sampler& make) {
  return {{values(make, {2, 3}), values(make, {2, 3, 2}), values(make, {2, 2}), Dims{1, 3}, Dims{0},
           Dims{1, 2}, Dims{2, 3}},
          // The first factor alone has dimension 0, and none has dimension 2.
          {values(make, {2, 3}), values(make, {3}), values(make, {}), Dims{2}, Dims{0, -1},
           Dims{0, 1, 2}, Dims{0}, 0}};
}

Samples addmm(Sampler& make) {
  const auto adding = [&](const Shape& shape) {
    return Sample{values(make, shape), values(make, {2, 3}), values(make, {3, 4})};
  };
  return {adding({4}), adding({2, 4}).with("beta", 2).with("alpha", 3), adding({}).with("beta", 0)};
}

Samples batch_norm_training(Sampler& make) {
  return {{values(make, {4, 3}), values(make, {3}), values(make, {3}), true, 0.1, 1e-5},
          {values(make, {3, 2, 2}), std::nullopt, std::nullopt, true, 0.1, 0.5}};
}

Samples batch_norm_inference(Sampler& make) {
  return {{values(make, {4, 3}), values(make, {3}), values(make, {3}), values(make, {3}),
           values(make, {3}, positive), 0.1, 1e-5},
          {values(make, {3, 2, 2}), std::nullopt, std::nullopt, values(make, {2}),
           values(make, {2}, positive), 0.1, 0.5}};
}

// The classes' weights are constants, as in ATen, so only the scores require grad.
Samples nll_loss_forward(Sampler& make) {
  const auto scores = [&](const Shape& shape) { return values(make, shape).requires_grad_(); };
  constexpr int64_t none = 0;
  constexpr int64_t mean = 1;
  constexpr int64_t sum = 2;
  return {{scores({4, 3}), make.indices({4}, 3), std::nullopt, mean, -100},
          {scores({5, 3}), make.indices({5}, 3), values(make, {3}, positive), mean, 1},
          {scores({4, 3}), make.indices({4}, 3), values(make, {3}, positive), none, 0},
          {scores({3}), make.indices({}, 3), std::nullopt, sum, -100}};
}

Samples nll_loss_backward(Sampler& make) {
  Samples samples = nll_loss_forward(make);
  for (Sample& sample : samples) {
    const Values results = get_op("aten::nll_loss_forward").call(sample.args);
    const Tensor grad = values(make, results[0].as<Tensor>().sym_sizes());
    sample.args.insert(sample.args.begin(), grad.requires_grad_());
    sample.args.push_back(results[1].as<Tensor>().detach());
  }
  return samples;
}

}  // namespace

Entries layers() {
  return {
      {"aten::mm", mm, number_and_complex_dtypes},
      {"aten::bmm", bmm, number_and_complex_dtypes},
      {"aten::_trilinear", trilinear, number_and_complex_dtypes},
      {"aten::addmm", also_complex(also_complex(addmm, "alpha"), "beta"),
       number_and_complex_dtypes},
      {"aten::_native_batch_norm_legit.no_stats", batch_norm_training, floating_dtypes},
      {"aten::_native_batch_norm_legit_no_training", batch_norm_inference, floating_dtypes},
      {"aten::nll_loss_forward", nll_loss_forward, floating_dtypes},
      {"aten::nll_loss_backward", nll_loss_backward, floating_dtypes},
  };
}

}  // namespace strata::entries
