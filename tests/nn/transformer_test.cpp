#include <strata/nn/transformer.h>

#include <numbers>

#include "nn/as_function.h"

// The digests are of what PyTorch gave.
namespace strata::nn {
namespace {

Tensor padded_keys() { return tensor({{0, 0, 0, 1, 1}, {0, 1, 0, 0, 0}}, DType::boolean); }

Transformer small_transformer() {
  Transformer model({.d_model = 4,
                     .nhead = 2,
                     .num_encoder_layers = 2,
                     .num_decoder_layers = 2,
                     .dim_feedforward = 6,
                     .dropout = 0});
  fill_with_waves(model);
  return model;
}

TEST(TransformerEncoderLayer, GivesPyTorchsResults) {
  TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 6});
  fill_with_waves(layer);
  layer.eval();
  EXPECT_THAT(layer(wave({5, 2, 4}), {.src_key_padding_mask = padded_keys()}),
              HasDigest(2.329917262));
}

TEST(TransformerDecoderLayer, GivesPyTorchsResults) {
  const auto by_hand = [](const Tensor& x) { return x * (1 + erf(x / std::numbers::sqrt2)) / 2; };
  for (const TransformerActivation& activation :
       {TransformerActivation("gelu"), TransformerActivation(by_hand)}) {
    TransformerDecoderLayer layer(4, 2,
                                  {.dim_feedforward = 6,
                                   .activation = activation,
                                   .batch_first = true,
                                   .norm_first = true,
                                   .bias = false});
    EXPECT_EQ(layout(layer),
              "linear1.weight[6, 4] linear2.weight[4, 6] multihead_attn.in_proj_weight[12, 4] "
              "multihead_attn.out_proj.weight[4, 4] norm1.weight[4] norm2.weight[4] "
              "norm3.weight[4] self_attn.in_proj_weight[12, 4] self_attn.out_proj.weight[4, 4]");
    fill_with_waves(layer);
    layer.eval();
    EXPECT_THAT(layer(wave({2, 3, 4}), wave({2, 5, 4}, 1),
                      {.tgt_mask = wave({3, 3}), .memory_key_padding_mask = padded_keys()}),
                HasDigest(10.27074352));
  }
}

TEST(Transformer, GivesPyTorchsResultsAndGradients) {
  const Transformer model = small_transformer();
  const Tensor src = wave({5, 2, 4});
  const Tensor tgt = wave({3, 2, 4}, 1);
  TransformerMasks masks{.tgt_mask = Transformer::generate_square_subsequent_mask(3),
                         .memory_mask = wave({3, 5}),
                         .src_key_padding_mask = padded_keys()};
  const Tensor y = model(src, tgt, masks);
  EXPECT_THAT(y, HasDigest(0.1630402061));
  sum(y * wave(y.sym_sizes(), 0.5)).backward();
  EXPECT_THAT(model.parameter("decoder.layers.1.linear1.weight").grad(), HasDigest(0.139850313));
  masks.tgt_mask = Tensor();
  masks.tgt_is_causal = true;
  EXPECT_THAT(model(src, tgt, masks), IsClose(y));
}

TEST(Transformer, DrawsEachMatrixAsXavierDoes) {
  manual_seed(1);
  const Transformer model({.d_model = 32, .num_encoder_layers = 2, .dim_feedforward = 64});
  const Tensor& first = model.encoder.layers[0].linear1.weight;
  EXPECT_NEAR(amax(abs(first)).item<double>(), 0.249, 0.0011);
  EXPECT_THAT(first, ::testing::Not(IsClose(model.encoder.layers[1].linear1.weight)));
  EXPECT_EQ(model.decoder.layers.size(), 6);
  EXPECT_THAT(model.parameter("decoder.norm.weight"), IsClose(ones({32})));
}

TEST(TransformerEncoder, HoldsIndependentClonesOfItsLayer) {
  TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 6});
  fill_with_waves(layer);
  layer.eval();
  layer.norm1.requires_grad_(false);
  layer.norm2.bias = layer.linear2.bias;
  const TransformerEncoder encoder(layer, 2, Tanh());
  const Tensor x = wave({5, 4});
  EXPECT_THAT(encoder(x, {.is_causal = true}),
              IsClose(tanh(layer(layer(x, {.is_causal = true}), {.is_causal = true}))));
  EXPECT_EQ(encoder.parameters().size(), 2 * layer.parameters().size());
  EXPECT_FALSE(encoder.layers[0].linear1.weight.shares_storage(layer.linear1.weight));
  EXPECT_FALSE(encoder.layers[1].norm1.weight.requires_grad());
}

TEST(TransformerDecoderLayer, DropsEachBlockOnlyInTraining) {
  TransformerDecoderLayer layer(4, 2, {.dim_feedforward = 6, .dropout = 1, .norm_first = true});
  fill_with_waves(layer);
  const Tensor x = wave({3, 2, 4});
  EXPECT_THAT(layer(x, x), IsClose(x));
  layer.eval();
  EXPECT_THAT(layer(x, x), ::testing::Not(IsClose(x)));
}

struct CausalEcho : Module<CausalEcho> {
  Transformer& model = add_module("model", small_transformer());

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return model(x, cos(x), {.tgt_is_causal = true});
  }
};

TEST(Transformer, WorksUnderTransforms) {
  CausalEcho echo;
  expect_works_under_transforms(echo, wave({3, 2, 4}), 1);
}

TEST(TransformerEncoder, ExportsWithItsModeItsMasksAndAnyLength) {
  TransformerEncoder encoder(TransformerEncoderLayer(4, 2, {.dim_feedforward = 6}), 2,
                             LayerNorm(4));
  fill_with_waves(encoder);
  const Tensor x = wave({5, 2, 4});
  expect_export_follows_mode(encoder, x);
  encoder.eval();
  const Tensor padding = padded_keys();
  const ExportOptions options{.dynamic = {{x, 0, "length"}, {padding, 1, "length"}},
                              .preserved = {"layers.1"}};
  GraphModule again =
      unflatten(export_program(encoder, options, x, EncoderMasks{{}, padding, true}));
  const EncoderMasks masks{{}, padding.slice(1, 0, 4), true};
  EXPECT_THAT(Tensor(again(x.slice(0, 1), masks)), IsClose(encoder(x.slice(0, 1), masks)));
}

TEST(Transformer, TakesNoMemoryAmongFakes) {
  FakeMode fake;
  const ModeScope scope(fake);
  const Transformer model({.d_model = 1 << 20, .num_encoder_layers = 1, .num_decoder_layers = 1});
  EXPECT_EQ(model(empty({7, 1 << 20}), empty({3, 1 << 20})).sizes(), Dims({3, 1 << 20}));
}

TEST(Transformer, SaysWhatDoesNotFit) {
  EXPECT_THAT([] { TransformerEncoderLayer(5, 2); }, Fails<ValueError>("'nhead' is 2", "5"));
  EXPECT_THAT([] { TransformerDecoderLayer(4, 2, {.activation = "silu"}); },
              Fails<ValueError>(R"('activation' is "silu")", "a function"));
  EXPECT_THAT([] { Transformer({.d_model = 8, .num_encoder_layers = -1}); },
              Fails<ValueError>("'num_encoder_layers' is -1"));
  const Transformer model = small_transformer();
  EXPECT_THAT([&] { return model(wave({5, 2, 3}), wave({3, 2, 4})); },
              Fails<ShapeError>("'src'", "[length, batch, 4]"));
  EXPECT_THAT([&] { return model(wave({5, 2, 4}), wave({3, 1, 4})); },
              Fails<ShapeError>("'tgt' and 'memory'", "only in length"));
}

}  // namespace
}  // namespace strata::nn
