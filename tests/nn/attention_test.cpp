#include <strata/nn/attention.h>

#include "nn/waves.h"

namespace strata::nn {
namespace {

/// The last three arguments are what PyTorch gave. Both ways of computing must give its output.
void expect_attention(MultiheadAttention& layer, const Tensor& query, const Tensor& key,
                      const Tensor& value, AttentionOptions options, double output,
                      const Dims& weights_shape, double weights) {
  fill_with_waves(layer);
  const auto [y, w] = layer(query, key, value, options);
  EXPECT_EQ(y.sizes(), query.sizes());
  EXPECT_THAT(y, HasDigest(output));
  EXPECT_EQ(w.sizes(), weights_shape);
  EXPECT_THAT(w, HasDigest(weights));
  options.need_weights = false;
  AnyModule& any = layer;
  const auto [fused, none] = any(query, key, value, options).as<std::pair<Tensor, Tensor>>();
  EXPECT_THAT(fused, IsClose(y));
  EXPECT_FALSE(none.defined());
}

TEST(MultiheadAttention, AttendsToItselfAsPyTorchsDoes) {
  MultiheadAttention layer(4, 2);
  EXPECT_EQ(layout(layer),
            "in_proj_bias[12] in_proj_weight[12, 4] out_proj.bias[4] out_proj.weight[4, 4]");
  const Tensor x = wave({3, 2, 4});
  expect_attention(layer, x, x, x, {}, -3.19910764, {2, 3, 3}, 0.0391728915);
  expect_attention(layer, x, x, x.clone(), {.is_causal = true}, -2.79826659, {2, 3, 3},
                   0.480251851);
  const Tensor one = wave({3, 4});
  expect_attention(layer, one, one, one,
                   {.key_padding_mask = tensor({false, true, false}),
                    .attn_mask = wave({2, 3, 3}),
                    .average_attn_weights = false},
                   -1.52306398, {2, 3, 3}, 1.5031272);
}

TEST(MultiheadAttention, AttendsToOtherSequencesAsPyTorchsDoes) {
  MultiheadAttention layer(4, 2, {.bias = false, .kdim = 3, .vdim = 2, .batch_first = true});
  EXPECT_EQ(layout(layer),
            "k_proj_weight[4, 3] out_proj.weight[4, 4] q_proj_weight[4, 4] v_proj_weight[4, 2]");
  const Tensor padding = tensor({{0, 0, 0, 1, 1}, {0, 1, 0, 0, 0}}, DType::boolean);
  expect_attention(layer, wave({2, 3, 4}), wave({2, 5, 3}, 1), wave({2, 5, 2}, 2),
                   {.key_padding_mask = padding, .attn_mask = wave({4, 3, 5}) > 0.9}, -4.74437302,
                   {2, 3, 5}, 0.772516572);
}

TEST(MultiheadAttention, GivesZerosWhereAllKeysAreHidden) {
  MultiheadAttention layer(2, 1);
  const Tensor x = ones({2, 2});
  const auto [y, weights] =
      layer(x, x, x, {.key_padding_mask = tensor({true, false}), .is_causal = true});
  EXPECT_THAT(weights, HasValues({{0, 0}, {0, 1}}));
  y.sum().backward();
  EXPECT_THAT(isnan(layer.in_proj_weight.grad()).sum(), HasValues(0));
}

TEST(MultiheadAttention, SaysWhatDoesNotFit) {
  EXPECT_THAT([] { MultiheadAttention(5, 2); }, Fails<ValueError>("'num_heads' is 2", "5"));
  MultiheadAttention layer(4, 2);
  const Tensor x = ones({3, 2, 4});
  EXPECT_THAT([&] { return layer(x, x[0], x); }, Fails<ShapeError>("[length, batch, features]"));
  EXPECT_THAT([&] { return layer(x, x, ones({2, 2, 4})); },
              Fails<ShapeError>("'value'", "[3, 2, 4]"));
  EXPECT_THAT([&] { return layer(x, x, x, {.key_padding_mask = ones({3, 2})}); },
              Fails<ShapeError>("'key_padding_mask'", "[2, 3]"));
  EXPECT_THAT([&] { return layer(x, x, x, {.attn_mask = ones({3, 3}, DType::int64)}); },
              Fails<TypeError>("'attn_mask' is int64"));
}

}  // namespace
}  // namespace strata::nn
