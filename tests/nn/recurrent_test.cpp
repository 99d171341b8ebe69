#include <strata/nn/recurrent.h>

#include "nn/as_function.h"

// The digests are of what PyTorch gave.
namespace strata::nn {
namespace {

constexpr LSTMOptions every_lstm_option{
    .num_layers = 2, .batch_first = true, .bidirectional = true, .proj_size = 2};

TEST(LSTM, GivesPyTorchsResultsAndGradients) {
  LSTM layer(3, 4, every_lstm_option);
  fill_with_waves(layer);
  const auto [y, state] = layer(wave({2, 5, 3}), {wave({4, 2, 2}, 1), wave({4, 2, 4}, 2)});
  EXPECT_THAT(y, HasDigest(0.2283679976));
  EXPECT_THAT(std::get<0>(state), HasDigest(-0.2382002968));
  EXPECT_THAT(std::get<1>(state), HasDigest(0.1812326439));
  sum(y * wave(y.sym_sizes(), 0.5)).backward();
  EXPECT_THAT(layer.parameter("weight_hr_l0_reverse").grad(), HasDigest(0.006461556724));
}

TEST(GRU, GivesPyTorchsResults) {
  GRU layer(3, 4, {.num_layers = 2, .bias = false});
  EXPECT_EQ(layout(layer),
            "weight_hh_l0[12, 4] weight_hh_l1[12, 4] weight_ih_l0[12, 3] weight_ih_l1[12, 4]");
  fill_with_waves(layer);
  const auto [y, h] = layer(wave({5, 2, 3}));
  EXPECT_THAT(y, HasDigest(-0.2554404452));
  EXPECT_THAT(h, HasDigest(0.4288241324));
}

TEST(RNN, GivesPyTorchsResultsWithoutABatch) {
  RNN layer(3, 4,
            {.nonlinearity = RNNNonlinearity::relu, .batch_first = true, .bidirectional = true});
  fill_with_waves(layer);
  const auto [y, h] = layer(wave({5, 3}));
  EXPECT_EQ(y.sizes(), Dims({5, 8}));
  EXPECT_EQ(h.sizes(), Dims({2, 4}));
  EXPECT_THAT(y, HasDigest(1.343790276));
  EXPECT_THAT(h, HasDigest(3.495091758));
}

TEST(LSTM, StartsWithinTheRootOfItsWidth) {
  manual_seed(1);
  const LSTM layer(7, 100, {.proj_size = 5});
  EXPECT_EQ(layout(layer),
            "bias_hh_l0[400] bias_ih_l0[400] weight_hh_l0[400, 5] weight_hr_l0[5, 100] "
            "weight_ih_l0[400, 7]");
  for (const Tensor& parameter : layer.parameters()) {
    EXPECT_NEAR(amax(abs(parameter)).item<double>(), 0.098, 0.0021);
  }
}

/// A cell with the weights of a network of one layer ends in its state, with a batch or without.
template <class Network, class Cell>
void expect_cell_steps_as(Network network, Cell cell) {
  fill_with_waves(network);
  fill_with_waves(cell);
  for (const Tensor& x : {wave({5, 2, 3}), wave({5, 3})}) {
    auto state = cell(x[0]);
    for (int64_t step = 1; step < x.size(0); ++step) {
      state = cell(x[step], state);
    }
    EXPECT_THAT(stack(tree_leaves(state)), IsClose(cat(tree_leaves(std::get<1>(network(x))))));
  }
}

TEST(RecurrentCells, TakeOneStepOfTheirNetworks) {
  expect_cell_steps_as(RNN(3, 4), RNNCell(3, 4));
  expect_cell_steps_as(RNN(3, 4, {.nonlinearity = RNNNonlinearity::relu}),
                       RNNCell(3, 4, {.nonlinearity = RNNNonlinearity::relu}));
  expect_cell_steps_as(GRU(3, 4, {.bias = false}), GRUCell(3, 4, {.bias = false}));
  expect_cell_steps_as(LSTM(3, 4), LSTMCell(3, 4));
  EXPECT_EQ(layout(GRUCell(3, 4)), "bias_hh[12] bias_ih[12] weight_hh[12, 4] weight_ih[12, 3]");
}

TEST(GRU, DropsBetweenItsLayersOnlyInTraining) {
  GRU layer(3, 4, {.num_layers = 2, .dropout = 1});
  const auto output = [&](double phase) { return std::get<0>(layer(wave({5, 2, 3}, phase))); };
  fill_with_waves(layer);
  EXPECT_THAT(output(0), IsClose(output(1)));
  layer.eval();
  EXPECT_THAT(output(0), ::testing::Not(IsClose(output(1))));
}

TEST(RecurrentLayers, WorkUnderTransforms) {
  LSTM long_term(3, 4, every_lstm_option);
  GRU gated(3, 4);
  LSTMCell cell(3, 4);
  for (AnyModule* const module : std::vector<AnyModule*>{&long_term, &gated, &cell}) {
    fill_with_waves(*module);
  }
  expect_works_under_transforms(long_term, wave({2, 5, 3}), 0);
  expect_works_under_transforms(gated, wave({5, 2, 3}), 1);
  expect_works_under_transforms(cell, wave({2, 3}), 0);
}

TEST(LSTM, ExportsWithItsStateAndItsMode) {
  LSTM layer(3, 4, {.num_layers = 2, .dropout = 0.5});
  fill_with_waves(layer);
  const Tensor x = wave({5, 2, 3});
  expect_export_follows_mode(layer, x);
  layer.eval();
  const LSTMState state{wave({2, 2, 4}, 1), wave({2, 2, 4}, 2)};
  expect_same_leaves(export_program(layer, {}, x, state)(x * 2, state), layer(x * 2, state));
}

TEST(RecurrentLayers, SayWhatDoesNotFit) {
  EXPECT_THAT([] { GRU(3, 0); }, Fails<ValueError>("GRU", "'hidden_size' is 0"));
  EXPECT_THAT([] { RNN(3, 4, {.dropout = 2}); }, Fails<ValueError>("RNN", "'dropout' is 2"));
  EXPECT_THAT([] { LSTM(3, 4, {.proj_size = 4}); }, Fails<ValueError>("'proj_size' is 4"));
  const LSTM layer(3, 4, every_lstm_option);
  EXPECT_THAT([&] { return layer(ones({2, 5, 4})); }, Fails<ShapeError>("[batch, length, 3]"));
  EXPECT_THAT([&] { return layer(ones({2, 0, 3})); }, Fails<ShapeError>("no step"));
  EXPECT_THAT([&] { return layer(ones({5, 3}), {ones({4, 2}), ones({4, 1, 4})}); },
              Fails<ShapeError>("'hx[1]'", "must have shape [4, 4]"));
  EXPECT_THAT([] { return GRUCell(3, 4)(ones({2, 3}), ones({1, 4})); },
              Fails<ShapeError>("GRUCell", "must have shape [2, 4]"));
}

}  // namespace
}  // namespace strata::nn
