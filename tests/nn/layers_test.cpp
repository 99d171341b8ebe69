#include <strata/nn.h>
#include <strata/runtime.h>

#include "nn/waves.h"

namespace strata::nn {
namespace {

using enum DType;
using ::testing::ElementsAre;

/// The last three arguments are what PyTorch's layer gave. The layer must also run on fakes.
void expect_layer(AnyModule&& layer, const Shape& input, const Shape& output, double expected,
                  const std::string& state = "") {
  SCOPED_TRACE(fmt::format("{} on {}", layer.type_name(), input));
  EXPECT_EQ(layout(layer), state);
  fill_with_waves(layer);
  const Tensor y = layer(wave(input) * 3);
  EXPECT_EQ(y.sizes(), guard(output));
  EXPECT_THAT(y, HasDigest(expected));

  FakeMode fake;
  const ModeScope scope(fake);
  const Tensor shadow =
      functional_call(layer, fake.from_real(layer.named_buffers()), empty(input, float64));
  EXPECT_EQ(shadow.sizes(), y.sizes());
}

TEST(Linear, MatchesPyTorch) {
  expect_layer(Linear(3, 2), {2, 4, 3}, {2, 4, 2}, -0.487683354, "bias[2] weight[2, 3]");
  expect_layer(Linear(3, 2, {.bias = false}), {3}, {2}, -1.91945595, "weight[2, 3]");
}

TEST(Conv, MatchesPyTorch) {
  expect_layer(Conv1d(4, 2, 3, {.stride = 2, .padding = 1, .groups = 2}), {2, 4, 7}, {2, 2, 4},
               -10.7565681, "bias[2] weight[2, 2, 3]");
  expect_layer(Conv1d(2, 2, 3, {.padding = 2, .padding_mode = PaddingMode::circular}), {2, 5},
               {2, 7}, 10.1955106, "bias[2] weight[2, 2, 3]");
  expect_layer(Conv2d(2, 3, {2, 3}, {.padding = {1, 0}, .dilation = {2, 1}, .bias = false}),
               {2, 2, 5, 6}, {2, 3, 5, 4}, -26.1089167, "weight[3, 2, 2, 3]");
  expect_layer(Conv2d(2, 3, {2, 3}, {.padding = ConvPadding::same}), {1, 2, 5, 6}, {1, 3, 5, 6},
               249.609563, "bias[3] weight[3, 2, 2, 3]");
  expect_layer(
      Conv2d(2, 3, {2, 3}, {.padding = ConvPadding::same, .padding_mode = PaddingMode::reflect}),
      {1, 2, 5, 6}, {1, 3, 5, 6}, 310.800299, "bias[3] weight[3, 2, 2, 3]");
  expect_layer(Conv3d(1, 2, 2, {.padding = {0, 1, 2}, .padding_mode = PaddingMode::replicate}),
               {1, 1, 3, 3, 4}, {1, 2, 2, 4, 7}, -4.74914652, "bias[2] weight[2, 1, 2, 2, 2]");
  expect_layer(ConvTranspose1d(4, 2, 3, {.stride = 2, .output_padding = 1, .groups = 2}), {2, 4, 3},
               {2, 2, 8}, 0.320244841, "bias[2] weight[4, 1, 3]");
  expect_layer(ConvTranspose2d(2, 3, 2, {.padding = {1, 0}, .dilation = 2}), {2, 3, 4}, {3, 3, 6},
               13.6733762, "bias[3] weight[2, 3, 2, 2]");
  expect_layer(ConvTranspose3d(2, 1, 2, {.bias = false}), {1, 2, 2, 2, 3}, {1, 1, 3, 3, 4},
               28.6608646, "weight[2, 1, 2, 2, 2]");
}

TEST(Pooling, MatchesPyTorch) {
  expect_layer(MaxPool1d(2, {.stride = 1, .dilation = 2}), {2, 2, 7}, {2, 2, 5}, -4.67442716);
  expect_layer(MaxPool2d({2, 3}, {.padding = 1, .ceil_mode = true}), {2, 5, 6}, {2, 3, 3},
               -11.2263082);
  expect_layer(MaxPool3d(2), {1, 2, 4, 2, 5}, {1, 2, 2, 1, 2}, 1.07985901);
  expect_layer(AvgPool1d(3, {.padding = 1, .count_include_pad = false}), {2, 2, 7}, {2, 2, 3},
               -1.49194518);
  expect_layer(AvgPool2d(2, {.ceil_mode = true, .divisor_override = 3}), {1, 2, 5, 4}, {1, 2, 3, 2},
               3.40866647);
  expect_layer(AvgPool3d(2, {.stride = 1}), {2, 3, 3, 3}, {2, 2, 2, 2}, 1.8637423);
  expect_layer(AdaptiveAvgPool1d(3), {2, 7}, {2, 3}, -0.744650868);
  expect_layer(AdaptiveAvgPool2d({2, 3}), {1, 2, 5, 4}, {1, 2, 2, 3}, 0.893660071);
  expect_layer(AdaptiveAvgPool3d(1), {2, 2, 2, 3, 2}, {2, 2, 1, 1, 1}, 0.0263044049);
}

TEST(Normalization, MatchesPyTorch) {
  expect_layer(BatchNorm1d(3), {4, 3}, {4, 3}, 4.37987022,
               "bias[3] num_batches_tracked[] running_mean[3] running_var[3] weight[3]");
  expect_layer(BatchNorm2d(2, {.eps = 0.1, .track_running_stats = false}), {2, 2, 3, 2},
               {2, 2, 3, 2}, 11.3169861, "bias[2] weight[2]");
  expect_layer(BatchNorm3d(2, {.affine = false}), {2, 2, 1, 3, 2}, {2, 2, 1, 3, 2}, 14.4248769,
               "num_batches_tracked[] running_mean[2] running_var[2]");
  expect_layer(LayerNorm({2, 3}), {2, 2, 3}, {2, 2, 3}, -2.97733163, "bias[2, 3] weight[2, 3]");
  expect_layer(LayerNorm(3, {.eps = 0.1, .bias = false}), {2, 3}, {2, 3}, 1.48857454, "weight[3]");
  expect_layer(LayerNorm(3, {.elementwise_affine = false}), {2, 3}, {2, 3}, 2.16714234);
  expect_layer(RMSNorm(3, {.eps = 0.1}), {2, 3}, {2, 3}, 2.64382554, "weight[3]");
  expect_layer(GroupNorm(2, 4), {2, 4, 3}, {2, 4, 3}, -1.31051004, "bias[4] weight[4]");
}

TEST(Activations, MatchPyTorch) {
  expect_layer(ReLU(), {2, 4}, {2, 4}, 5.77532971);
  expect_layer(ReLU6(), {2, 4}, {2, 4}, 5.77532971);
  expect_layer(SiLU(), {2, 4}, {2, 4}, 5.8564846);
  expect_layer(Mish(), {2, 4}, {2, 4}, 6.24564299);
  expect_layer(SELU(), {2, 4}, {2, 4}, 9.8507703);
  expect_layer(Sigmoid(), {2, 4}, {2, 4}, 2.0148825);
  expect_layer(Tanh(), {2, 4}, {2, 4}, 4.57438345);
  expect_layer(Hardsigmoid(), {2, 4}, {2, 4}, 2.00366353);
  expect_layer(Hardswish(), {2, 4}, {2, 4}, 5.84233928);
  expect_layer(LeakyReLU(0.2), {2, 4}, {2, 4}, 6.91304191);
  expect_layer(ELU(2), {2, 4}, {2, 4}, 10.078415);
  expect_layer(GELU(), {2, 4}, {2, 4}, 5.8733932);
  expect_layer(GELU("tanh"), {2, 4}, {2, 4}, 5.87342759);
  expect_layer(Softplus(2, 3), {2, 4}, {2, 4}, 5.88431509);
  expect_layer(Hardtanh(-2, 1), {2, 4}, {2, 4}, 6.57789121);
  expect_layer(GLU(), {2, 4}, {2, 2}, 1.71336634);
  expect_layer(Softmax(0), {2, 4}, {2, 4}, 2.31315481);
  expect_layer(LogSoftmax(1), {2, 4}, {2, 4}, 3.96307607);
  expect_layer(PReLU(), {2, 4}, {2, 4}, 10.5620887, "weight[1]");
  expect_layer(PReLU(4), {2, 4}, {2, 4}, 8.42583343, "weight[4]");
  expect_layer(Identity(), {2, 4}, {2, 4}, 11.4638907);
  expect_layer(Flatten(), {2, 3, 2}, {2, 6}, 16.4713544);
  expect_layer(Unflatten(1, {2, -1}), {2, 6}, {2, 2, 3}, 16.4713544);
}

TEST(BatchNorm, TracksItsStatisticsAsPyTorchDoes) {
  const auto after_three_batches = [](std::optional<double> momentum) {
    BatchNorm1d norm(2, {.momentum = momentum});
    norm.to(float64);
    for (int batch = 0; batch < 3; ++batch) {
      norm(wave({3, 2}, batch) * 3);
    }
    EXPECT_THAT([&] { return norm(wave({3})); }, Fails<ShapeError>("BatchNorm1d", "2 or 3"));
    EXPECT_THROW(norm(wave({3, 5})), ShapeError);
    norm.eval();
    const Tensor y = norm(wave({3, 2}));
    EXPECT_THAT(norm.num_batches_tracked, HasValues(3));
    return y;
  };
  EXPECT_THAT(after_three_batches(0.1), HasDigest(1.33519196));
  EXPECT_THAT(after_three_batches(std::nullopt), HasDigest(0.579179004));
}

TEST(Embedding, KeepsItsPaddingRowAtZero) {
  Embedding table(3, 2, {.padding_idx = -1});
  const Tensor rows = table(tensor({0, 2, 0}));
  EXPECT_THAT(rows[1], HasValues({0, 0}));
  sum(rows).backward();
  EXPECT_THAT(table.weight.grad(), HasValues({{2, 2}, {0, 0}, {0, 0}}));
}

TEST(Dropout, ActsOnlyInTrainingMode) {
  Dropout drop(0.75);
  const Tensor x = ones({4000});
  EXPECT_THAT(max(drop(x)), HasValues(4));
  EXPECT_NEAR(drop(x).mean().item<double>(), 1, 0.15);
  drop.eval();
  EXPECT_TRUE(drop(x).is_same(x));
}

TEST(Layers, StartWithinPyTorchsBounds) {
  const auto largest = [](const Tensor& x) { return max(abs(x)).item<double>(); };
  EXPECT_NEAR(largest(Linear(100, 50).weight), 0.1, 1e-3);
  EXPECT_NEAR(largest(Linear(100, 5000).bias), 0.1, 1e-3);
  EXPECT_NEAR(largest(Conv2d(8, 50, 5, {.groups = 2}).weight), 0.1, 1e-3);
  EXPECT_NEAR(largest(ConvTranspose2d(50, 4, 5).weight), 0.1, 1e-3);
  EXPECT_NEAR(largest(MultiheadAttention(150, 2).in_proj_weight), 0.1, 1e-3);
}

TEST(Layers, RejectBadArguments) {
  EXPECT_THAT([] { Linear(-1, 2); }, Fails<ValueError>("Linear: argument 'in_features' is -1"));
  EXPECT_THAT([] { Conv2d(3, 4, 3, {.groups = 2}); }, Fails<ValueError>("Conv2d", "in_channels"));
  EXPECT_THAT([] { Conv2d(3, 4, {3, 3, 3}); }, Fails<ValueError>("'kernel_size'", "or 2"));
  EXPECT_THAT([] { Conv1d(3, 4, 3, {.stride = 2, .padding = ConvPadding::same}); },
              Fails<ValueError>("'stride'", "same"));
  EXPECT_THAT([] { ConvTranspose1d(1, 1, 2, {.output_padding = 1}); },
              Fails<ValueError>("'output_padding'"));
  EXPECT_THAT([] { MaxPool2d(2, {.padding = 2}); }, Fails<ValueError>("MaxPool2d", "half"));
  EXPECT_THAT([] { GroupNorm(0, 4); }, Fails<ValueError>("'num_groups' is 0"));
  EXPECT_THAT([] { Embedding(3, 2, {.padding_idx = 3}); }, Fails<ValueError>("3 rows"));
  EXPECT_THAT([] { Dropout(1.5); }, Fails<ValueError>("'p' is 1.5"));
  EXPECT_THAT([] { GELU("fast"); }, Fails<ValueError>("\"fast\""));
  EXPECT_THAT([] { return PReLU(3)(ones({2, 2})); }, Fails<ShapeError>("size 3"));
}

TEST(Layers, CanBeMadeWithoutMemory) {
  FakeMode fake;
  const ModeScope scope(fake);
  Sequential model(Embedding(1 << 20, 1 << 16, {.padding_idx = 0}), Conv1d(4, 4, 1),
                   BatchNorm1d(4, {.momentum = std::nullopt}), Linear(1 << 16, 1 << 20));
  init::trunc_normal_(model.parameter("3.weight"));
  EXPECT_EQ(model(zeros({2, 4}, int64)).sizes(), Dims({2, 4, 1 << 20}));
  EXPECT_TRUE(is_fake(MultiheadAttention(1 << 16, 8).in_proj_weight));
}

TEST(Layers, GivePerSampleGradients) {
  Sequential model(Conv1d(2, 4, 2), GroupNorm(2, 4), PReLU(), MaxPool1d(2), Flatten(),
                   Linear(8, 1));
  const Tensor xs = randn({3, 1, 2, 5});
  const auto loss = [&](const TensorMap& state, const Tensor& x) {
    return sum(square(functional_call(model, state, x)));
  };
  const TensorMap gradients =
      vmap([&](const Tensor& x) { return grad(loss)(model.named_parameters(), x); })(xs);
  sum(square(model(xs[1]))).backward();
  for (const auto& [name, parameter] : model.named_parameters()) {
    EXPECT_THAT(gradients.at(name)[1], IsClose(parameter.grad())) << name;
  }
}

TEST(Sequential, NamesItsChildrenAndLooksThemUp) {
  Sequential model(Linear(2, 3), ReLU(), std::pair("head", Linear(3, 1, {.bias = false})));
  model.push_back(Lambda([](const auto& x) { return x + 1; }));
  EXPECT_EQ(layout(model), "0.bias[3] 0.weight[3, 2] head.weight[1, 3]");
  EXPECT_EQ(model.child("3").type_name(), "strata::nn::Lambda");
  model.replace("0", Identity());
  model.replace("head", Lambda(neg));
  EXPECT_THAT(model(tensor({-1.0, 3.0})), HasValues({1, -2}));
  EXPECT_THAT([&] { return &model[4]; }, Fails<IndexError>("position 4", "holds 4"));
  EXPECT_THAT(Sequential()(ones({1})), HasValues({1}));
}

TEST(Sequential, PassesTreesBetweenItsChildren) {
  using Two = std::pair<Tensor, Tensor>;
  Sequential model(Lambda([](const Tensor& x) { return Two(x, x * 3); }));
  EXPECT_THAT(model(ValueTree(ones({1}))).as<Two>().second, HasValues({3}));
  EXPECT_THAT([&] { return model(ones({1})); }, Fails<TypeError>("ValueTree(input)"));
  model.push_back(Lambda([](const Two& two) { return two.first + two.second; }));
  EXPECT_THAT(model(ones({1})), HasValues({4}));
}

TEST(ModuleList, KeepsTheTypeOfItsChildren) {
  ModuleList<Linear> layers(2, [](int64_t i) { return Linear(i + 1, i + 2, {.bias = false}); });
  layers.push_back(layers[0]);
  EXPECT_EQ(layout(layers), "0.weight[2, 1] 1.weight[3, 2] 2.weight[2, 1]");
  std::vector<int64_t> widths;
  for (const Linear& layer : layers) {
    widths.push_back(layer.weight.size(0));
  }
  EXPECT_THAT(widths, ElementsAre(2, 3, 2));
  layers.replace("1", ReLU());
  EXPECT_THAT([&] { return &layers[1]; }, Fails<ModuleError>("'1' is a strata::nn::ReLU"));

  const ModuleList<> mixed(ReLU(), std::make_shared<Tanh>());
  EXPECT_THAT(Tensor(mixed[0](tensor({-1.0}))), HasValues({0}));
}

TEST(ModuleDict, KeepsItsChildrenInOrder) {
  ModuleDict<Linear> heads(std::pair("z", Linear(1, 2)));
  heads.insert("a", Linear(1, 3));
  std::string seen;
  for (const auto [name, head] : heads) {
    seen += fmt::format("{}{}", name, head(ones({1})).size(0));
  }
  EXPECT_EQ(seen, "z2a3");
  EXPECT_TRUE(heads.contains("a"));
  EXPECT_EQ(&heads["a"], &heads.child("a"));
  EXPECT_THAT([&] { return &heads["b"]; }, Fails<ModuleError>("'b'", "[z, a]"));
}

}  // namespace
}  // namespace strata::nn
