// Operators that exported programs hold, which are made of others. Most have no C++ function.
#include <strata/autograd/autograd.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/attention.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/pooling.h>
#include <strata/kernels/random.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/recurrent.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/resampling.h>
#include <strata/kernels/views.h>
#include <strata/modes/trace.h>

#include <cmath>

#include "by_name.h"
#include "support.h"

namespace strata {
namespace {

TEST(Synonyms, KeepTheirOwnArgumentNamesAndTheOriginalsViews) {
  const Tensor x = arange(6).view({2, 3});
  EXPECT_TRUE(aten("swapaxes", {x, 0, 1}).shares_storage(x));
  EXPECT_TRUE(get_op("aten::swapaxes").schema().find_argument("axis1"));
  EXPECT_FALSE(aten("permute_copy", {x, Dims{1, 0}}).shares_storage(x));
  EXPECT_TRUE(aten("clip_", {x, 1, 4}).is_same(x));
  EXPECT_THAT(x, HasValues({{1, 1, 2}, {3, 4, 4}}));
}

TEST(AssigningForms, KeepWhatBackwardNeedsAndWriteNothingOnFailure) {
  const Tensor x = tensor({0.0, 1.0}).requires_grad_();
  sum(aten("mish_", {x * 1})).backward();
  EXPECT_THAT(x.grad(), HasValues({0.6, 1.0490362}));
  const Tensor whole = tensor({1, 2});
  EXPECT_THAT([&] { return aten("exp2_", {whole}); }, Fails<TypeError>("int64"));
  EXPECT_THAT(whole, HasValues({1, 2}));
}

TEST(Activations, MadeOfOthersHaveKnownValues) {
  EXPECT_THAT(selu(tensor({-1.0, 2.0})), HasValues({-1.1113307, 2.1014020}));
  EXPECT_THAT(log_sigmoid(tensor({-200.0, 0.0})), HasValues({-200.0, -0.6931472}));
  EXPECT_THAT(prelu(tensor({{-2.0, -2.0, 3.0}}), tensor({0.5, 2.0, 9.0})),
              HasValues({{-1, -4, 3}}));
  EXPECT_THAT([] { return prelu(ones({2, 3}), ones({2})); }, Fails<ShapeError>("each channel"));
}

TEST(Dropout, OfFeaturesTakesWholeChannelsAndOfAlphaKeepsTheMoments) {
  const Tensor y = aten("feature_dropout", {ones({8, 8, 5}), 0.5, true});
  EXPECT_THAT(amin(y, 2), IsClose(amax(y, 2)));
  EXPECT_THAT(stack({min(y), max(y)}), HasValues({0, 2}));
  const auto [variance, centre] = var_mean(aten("alpha_dropout", {randn({40000}), 0.3, true}));
  EXPECT_NEAR(centre.item<double>(), 0, 0.04);
  EXPECT_NEAR(variance.item<double>(), 1, 0.05);
}

TEST(Recurrent, CellsWithoutWeightsHalveTheirState) {
  const Tensor x = ones({1, 3});
  const Tensor state = tensor({{2.0}});
  const auto [hidden, cell] = lstm_cell(x, {state, state}, zeros({4, 3}), zeros({4, 1}));
  EXPECT_THAT(cell, HasValues({{1.0}}));
  EXPECT_THAT(hidden, HasValues({{0.3807971}}));
  EXPECT_THAT(gru_cell(x, state, zeros({3, 3}), zeros({3, 1})), HasValues({{1.0}}));
  EXPECT_THAT([&] { return gru_cell(ones({2, 3}), state, zeros({3, 3}), zeros({3, 1})); },
              Fails<ShapeError>("'hx'", "[2, 1]"));
}

TEST(Recurrent, NetworksReadASequenceInBothDirections) {
  const Tensor one = ones({1, 1});
  const auto run = [&](size_t weights) {
    return aten("rnn_relu.input", {tensor({1.0, 2.0, 3.0}).view({1, 3, 1}), zeros({2, 1, 1}),
                                   std::vector(weights, one), false, 1, 0.0, false, true, true});
  };
  EXPECT_THAT(run(4)[0], HasValues({{1, 6}, {3, 5}, {6, 3}}));
  EXPECT_THAT([&] { return run(3); }, Fails<ValueError>("'params' has 3"));
}

TEST(Losses, HaveKnownValuesAndBounds) {
  EXPECT_THAT(huber_loss(tensor({1.0, 5.0}), zeros({2}), Reduction::none, 2),
              HasValues({0.5, 8.0}));
  EXPECT_THAT(kl_div(tensor({-1.0, -2.0}), tensor({0.0, 1.0}), Reduction::none), HasValues({0, 2}));
  EXPECT_THAT(binary_cross_entropy(tensor({0.0, 1.0, 0.5}), ones({3}), {}, Reduction::none),
              HasValues({100.0, 0.0, 0.6931472}));
  EXPECT_THAT([] { return binary_cross_entropy(tensor({1.5}), ones({1})); },
              Fails<ValueError>("'self' holds 1.5"));
  EXPECT_THAT(aten("multi_margin_loss", {tensor({{1.0, 3.0}}), tensor({0})}), HasValues(1.5));
}

TEST(Norms, OfSlicesAndInstances) {
  const Tensor x = tensor({{3.0, 4.0}, {0.0, -2.0}});
  EXPECT_THAT(aten("_weight_norm", {x, tensor({{10.0}, {1.0}})}), HasValues({{6, 8}, {0, -1}}));
  EXPECT_THAT(aten("linalg_norm", {x, 1}), HasValues(6));
  EXPECT_THAT(cosine_similarity(x, tensor({0.0, 1.0})), HasValues({0.8, -1.0}));
  EXPECT_THAT(cosine_similarity(x, zeros({2})), HasValues({0, 0}));
  const Tensor centres = zeros({2});
  const Tensor variances = zeros({2});
  EXPECT_THAT(instance_norm(x.unsqueeze(0), {}, {}, centres, variances, true, 1, 0)[0],
              HasValues({{-1, 1}, {1, -1}}));
  EXPECT_THAT(stack({centres, variances}), HasValues({{3.5, -1.0}, {0.5, 2.0}}));
}

TEST(Assembling, PutsElementsInTheirPlaces) {
  const Tensor x = arange(8).view({4, 1, 2});
  EXPECT_THAT(pixel_shuffle(x, 2)[0], HasValues({{0, 2, 1, 3}, {4, 6, 5, 7}}));
  EXPECT_THAT(pixel_unshuffle(pixel_shuffle(x, 2), 2), IsClose(x));
  EXPECT_THAT([&] { return pixel_shuffle(x, 3); }, Fails<ShapeError>("4 channels"));
  EXPECT_THAT(diag_embed(tensor({7}), -1), HasValues({{0, 0}, {7, 0}}));
  EXPECT_THAT(meshgrid({arange(3), arange(2)}, "xy")[0], HasValues({{0, 1, 2}, {0, 1, 2}}));
  EXPECT_THAT(aten("triu_indices", {3, 3, 1}), HasValues({{0, 0, 1}, {1, 2, 2}}));
  EXPECT_THAT(aten("hann_window", {4}), HasValues({0.0, 0.5, 1.0, 0.5}));
  EXPECT_THAT(aten("index_fill.int_Scalar", {arange(3), 0, tensor({-1}), 9}), HasValues({0, 1, 9}));
}

TEST(Products, AgreeWithEinsum) {
  const Tensor a = randn({2, 3, 4}, DType::float64);
  const Tensor b = randn({4, 5, 2}, DType::float64);
  EXPECT_THAT(tensordot(a, b, {0, -1}, {2, 0}), IsClose(einsum("ijk,kli->jl", {a, b})));
  EXPECT_THAT(kron(a[0], b[0]), IsClose(einsum("ij,kl->ikjl", {a[0], b[0]}).reshape({15, 8})));
  const Tensor experts = tensor({2.0, 3.0, 5.0}).view({3, 1, 1});
  EXPECT_THAT(aten("_grouped_mm", {ones({4, 1}), experts, tensor({1, 1, 3})}).flatten(),
              HasValues({2, 5, 5, 0}));
  EXPECT_THAT([&] { return aten("_grouped_mm", {ones({4, 1}), experts, tensor({2, 1, 3})}); },
              Fails<IndexError>("must rise"));
}

TEST(AdaptiveMaxPool, TakesOverlappingWindows) {
  const auto [values, indices] = adaptive_max_pool1d(tensor({{5.0, 1.0, 2.0, 2.0, 0.0}}), {3});
  EXPECT_THAT(values, HasValues({{5, 2, 2}}));
  EXPECT_THAT(indices, HasValues({{0, 2, 3}}));
}

TEST(AttentionForms, AgreeWithThePlainOne) {
  const Tensor q = randn({1, 4, 3, 2});
  const Tensor kv = randn({1, 2, 5, 2});
  EXPECT_THAT(aten("_scaled_dot_product_flash_attention_for_cpu", {q, kv, kv, 0.0, true}),
              IsClose(scaled_dot_product_attention(q, kv, kv, {}, 0, true, std::nullopt, true)));
  EXPECT_THAT(aten("_safe_softmax", {full({2}, -INFINITY), 0}), HasValues({0, 0}));
}

TEST(Resizing, CanWeighEveryPixelOrMeasureFromCentres) {
  const Tensor x = tensor({0.0, 7.0, 14.0, 21.0}).view({1, 1, 1, 4});
  EXPECT_THAT(aten("_upsample_bilinear2d_aa", {x, Shape{1, 2}, false}).flatten(),
              HasValues({5, 16}));
  EXPECT_THAT(aten("_upsample_nearest_exact2d", {x, Shape{1, 2}}).flatten(), HasValues({7, 21}));
  // Bytes are rounded after each dimension: 0.5 and 0 give 1 and 0, and those give 1.
  const Tensor bytes = tensor({0, 1, 0, 0}, DType::uint8).view({1, 1, 2, 2});
  EXPECT_THAT(upsample_bilinear2d(bytes, Shape{1, 1}, false).flatten(), HasValues({1}));
}

TEST(GridSampler, ReadsAVolumeBackThroughTheIdentity) {
  const Tensor volume = randn({1, 2, 2, 3, 4});
  const Tensor grid =
      aten("affine_grid_generator", {eye(3, 4).unsqueeze(0), volume.sym_sizes(), false});
  EXPECT_THAT(aten("grid_sampler", {volume, grid, 1, 0, false}), IsClose(volume));
}

TEST(Assertions, ReadTensorsAndSizes) {
  EXPECT_NO_THROW(get_op("aten::_assert_async.msg").call({tensor(true), "unsorted"}));
  EXPECT_THAT([] { get_op("aten::_assert_async.msg").call({tensor(false), "unsorted"}); },
              Fails<ValueError>("unsorted"));
  EXPECT_THAT([] { get_op("aten::sym_constrain_range_for_size").call({-1}); },
              Fails<ValueError>("at least 0"));
}

TEST(Composites, ServeEverySizeFromOneTrace) {
  const std::vector<std::function<Tensor(const Tensor&)>> calls = {
      [](const Tensor& x) { return std::get<0>(adaptive_max_pool2d(x, {3, 2})); },
      [](const Tensor& x) { return pixel_shuffle(x, 2); },
      [](const Tensor& x) { return instance_norm(x); },
      [](const Tensor& x) { return prelu(x, x[0][0][0].slice(0, 0, 1)); },
      [](const Tensor& x) { return diag_embed(x, 1); },
      [](const Tensor& x) { return kron(x[0][0], x[0][1]); },
      [](const Tensor& x) { return tensordot(x, x, {0, 3}, {0, 3}); },
      [](const Tensor& x) { return cosine_similarity(x, x + 1); },
      [](const Tensor& x) { return aten("median.dim", {x, 3}); },
      [](const Tensor& x) { return aten("logcumsumexp", {x, 3}); },
      [](const Tensor& x) { return aten("isin.Tensor_Tensor", {x, x[0]}); },
      [](const Tensor& x) { return aten("histc", {x, 3}); },
      [](const Tensor& x) { return aten("_upsample_nearest_exact2d", {x, Shape{3, 3}}); },
  };
  const Tensor other = randn({3, 4, 8, 11}, DType::float64);
  for (const auto& f : calls) {
    EXPECT_THAT(trace({.symbolic = true}, f, randn({2, 4, 5, 7}, DType::float64))(other),
                IsClose(f(other)));
  }
}

}  // namespace
}  // namespace strata
