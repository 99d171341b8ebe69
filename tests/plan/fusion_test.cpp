#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "planned.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Unary = std::function<Tensor(const Tensor&)>;

constexpr float inf = std::numeric_limits<float>::infinity();

/// Scaled so that results stay near 1.
Tensor weights(const Shape& shape) {
  return randn(shape) / std::sqrt(static_cast<double>((numel(shape) / shape[0]).guard())) / 2;
}

Unary conv(int64_t in, int64_t out, int64_t stride = 1) {
  return [=, w = weights({out, in, 3, 3})](const Tensor& x) {
    return conv2d(x, w, {}, {stride, stride}, {1, 1});
  };
}

Unary normalised(int64_t channels) {
  return [w = rand({channels}) + 0.5, b = randn({channels}), mean = randn({channels}),
          var = rand({channels}) + 0.5](const Tensor& x) {
    return batch_norm(x, w, b, mean, var, false);
  };
}

using Fusion = PlanTest;

TEST_F(Fusion, MakesTwoStepsOfAResidualBlock) {
  const auto block = [a = conv(16, 16), b = conv(16, 16), m = normalised(16),
                      n = normalised(16)](const Tensor& x) {
    return relu_(n(b(relu_(m(a(x))))).add_(x)).mean({2, 3});
  };
  EXPECT_THAT(
      checked_steps(block, randn({2, 16, 9, 7})),
      ElementsAre("convolution + _native_batch_norm_legit_no_training + relu",
                  "convolution + _native_batch_norm_legit_no_training + add + relu", "mean"));
}

TEST_F(Fusion, MakesOneLoopOfAChainWithManyValuesAlive) {
  const auto series = [](const Tensor& x) {
    std::vector<Tensor> terms;
    for (int k = 1; k != 40; ++k) {
      terms.push_back(sin(x * k));
    }
    Tensor total = x;
    for (const Tensor& term : terms) {
      total = total + term;
    }
    return total;
  };
  EXPECT_EQ(checked_steps(series, randn({90, 101}).t()).size(), 1);
}

TEST_F(Fusion, KeepsChannelsLastUntilTheLayoutWouldShow) {
  const auto net = [a = conv(3, 8), b = conv(8, 5, 2)](const Tensor& x) {
    const Tensor y = a(x);
    return b(max_pool2d(cat({y.slice(1, 4), tanh(y).slice(1, 0, 4)}, 1), {2, 2})).flatten(1);
  };
  const std::vector<std::string> steps = checked_steps(net, randn({2, 3, 12, 12}));
  EXPECT_EQ(std::ranges::count(steps, "restore layout"), 1);
  EXPECT_THAT(std::span(steps).last(3), ElementsAre("convolution", "restore layout", "view"));
}

TEST_F(Fusion, LeavesLayoutsAndAliasesAsTheCallerExpects) {
  const auto net = [a = conv(4, 6)](const Tensor& x) {
    const Tensor y = a(x);
    return std::tuple(y, y.transpose(2, 3), as_strided(sin(y), {7}, {5}, 3), y * y.sum());
  };
  for (const MemoryFormat format : {MemoryFormat::contiguous, MemoryFormat::channels_last}) {
    const Tensor x = randn({2, 4, 5, 6}).contiguous(format);
    checked_steps(net, x);
    const auto [y, transposed, picked, scaled] = planned(net, x)(x);
    EXPECT_TRUE(y.shares_storage(transposed));
  }
}

TEST_F(Fusion, ServesEveryKindOfConvolution) {
  const Tensor bias = randn({6});
  const std::vector<std::pair<Unary, Shape>> cases = {
      {[&, w = weights({6, 4, 3})](const Tensor& x) { return conv1d(x, w, bias, {2}, {2}, {2}); },
       {3, 4, 17}},
      {[&, w = weights({6, 2, 3, 1})](const Tensor& x) {
         return conv2d(x, w, bias, {1}, {0}, {1}, 2);
       },
       {1, 4, 6, 5}},
      {[&, w = weights({6, 1, 3, 3})](const Tensor& x) {
         return conv2d(x, w, bias, {1}, {1}, {1}, 6);
       },
       {2, 6, 6, 5}},
      {[&, w = weights({6, 4, 1, 1})](const Tensor& x) { return conv2d(x, w, bias); },
       {2, 4, 1, 1}},
      {[&, w = weights({6, 4, 1, 1})](const Tensor& x) { return conv2d(x, w, bias, {1}, {2}); },
       {2, 4, 3, 3}},
      {[&, w = weights({6, 4, 2, 3, 3})](const Tensor& x) { return conv3d(x, w, bias); },
       {2, 4, 4, 5, 6}},
      {[&, w = weights({4, 6, 3, 3})](const Tensor& x) { return conv_transpose2d(x, w, bias); },
       {2, 4, 5, 5}},
  };
  for (const auto& [convolve, shape] : cases) {
    SCOPED_TRACE(to_string(shape));
    checked_steps([&convolve = convolve,
                   norm = normalised(6)](const Tensor& x) { return silu(norm(convolve(x))); },
                  randn(shape));
  }
}

TEST_F(Fusion, FollowsAProductThroughItsViews) {
  const auto mlp = [up = weights({200, 70}), down = weights({70, 200}), bias = randn({200}),
                    gain = randn({70})](const Tensor& x) {
    return (x + (linear(gelu(linear(x, up, bias)), down) * gain)).view({-1});
  };
  EXPECT_THAT(checked_steps(mlp, randn({3, 11, 70})),
              ElementsAre("view", "addmm + view + gelu + view", "mm + view + mul + add + view"));
}

TEST_F(Fusion, DoesNotTakeARowForAChannel) {
  const auto f = [w = weights({80, 80}), by_row = randn({80, 1}), by_half = randn({40}),
                  norm = normalised(80)](const Tensor& x) {
    return std::tuple(mm(x, w) + by_row, mm(x, w).view({160, 40}) * by_half,
                      norm(mm(x, w).view({1, 80, 80})), norm(mm(x, w)), addmm(by_row, x, w));
  };
  checked_steps(f, randn({80, 80}));
}

TEST_F(Fusion, WritesOverAResidualOnlyIfNothingElseSeesIt) {
  const auto f = [w = weights({80, 80})](const Tensor& x) {
    const Tensor kept = sin(x);
    const Tensor viewed = cos(x);
    const Tensor row = viewed[0];
    const Tensor both = tanh(x);
    return std::tuple(mm(x, w) + x, (mm(x, w) + kept) * kept, (mm(x, w) + viewed) * row,
                      mm(both, w) + both);
  };
  const Tensor x = randn({90, 80});
  const Tensor before = x.clone();
  checked_steps(f, x);
  EXPECT_THAT(x, IsClose(before, Tolerance{}));
}

TEST_F(Fusion, AppliesActivationsAsTheOperatorsDoToSpecialValues) {
  const std::vector<float> values = {NAN, inf,  -inf, 0,  1e30F, -1e30F,
                                     100, -100, 3,    -3, 0.5F,  -1e-3F};
  const Tensor x = tensor(values).view({1, 1, 2, 6});
  const std::vector<Unary> activations = {
      [](const Tensor& y) { return relu(y); },
      [](const Tensor& y) { return 1 / relu(y); },
      [](const Tensor& y) { return leaky_relu(y, 0.1); },
      [](const Tensor& y) { return gelu(y); },
      [](const Tensor& y) { return gelu(y, "tanh"); },
      [](const Tensor& y) { return silu(y); },
      [](const Tensor& y) { return hardswish(y); },
  };
  const Tensor w = ones({20, 1, 1, 1});
  for (const Unary& activation : activations) {
    EXPECT_THAT(checked_steps([&](const Tensor& v) { return activation(conv2d(v, w)); }, x),
                Contains(HasSubstr("convolution + ")));
  }
  checked_steps([&](const Tensor& v) { return leaky_relu(conv2d(v, w), 0); }, x);
}

TEST_F(Fusion, DoesNotFoldAnInfiniteScaleIntoWeights) {
  const auto f = [a = conv(4, 2), scale = tensor({inf, 1.0F}).view({2, 1, 1})](const Tensor& x) {
    return a(x) * scale;
  };
  EXPECT_THAT(checked_steps(f, randn({1, 4, 5, 5})), Not(Contains("convolution + mul")));
}

TEST_F(Fusion, OverflowsAndCancelsAsTheCallsDo) {
  const Tensor w = ones({64, 64});
  const auto number = [](double value) { return tensor({value}); };
  const auto norm = [](double mean, double variance) {
    return [m = full({64}, mean), v = full({64}, variance)](const Tensor& y) {
      return batch_norm(y, {}, {}, m, v, false, 0.1, 0);
    };
  };
  const std::vector<std::pair<double, Unary>> cases = {
      {1e-25, [a = number(1e20)](const Tensor& y) { return y * a * a; }},
      {1e25, [a = number(1e-25)](const Tensor& y) { return y * a * a * 1e20; }},
      {1e37, [a = number(0.01)](const Tensor& y) { return y * a; }},
      {1e37, norm(0, 1e4)},
      {0.01, [a = number(0x1.8p23)](const Tensor& y) { return y + a + -a; }},
      {1e-12, [a = number(1)](const Tensor& y) { return (y + a + -a) * 1e12; }},
      {0.01, [a = number(0x1.8p23), n = norm(0x1.8p23, 1)](const Tensor& y) { return n(y + a); }},
  };
  for (const auto& [input, after] : cases) {
    SCOPED_TRACE(input);
    checked_steps([&, &after = after](const Tensor& x) { return after(mm(x, w)); },
                  full({128, 64}, input));
  }
}

TEST_F(Fusion, MakesTheCallsOneByOneOnAHugeInput) {
  const auto block = [a = conv(8, 8), norm = normalised(8)](const Tensor& x) {
    return relu(norm(a(x)) + x);
  };
  const Tensor x = randn({1, 8, 6, 6});
  x[{0, 7, 5, 5}].fill_(1e20);
  EXPECT_THAT(checked_steps(block, x), Contains(HasSubstr("no_training + add + relu")));
}

TEST_F(Fusion, RunsPointwiseCallsInOnePassAtAnySize) {
  const auto f = [](const Tensor& x, const Tensor& y, const Tensor& gain) {
    const Tensor inner = 0.8 * (x + (0.04 * pow(x, 3.0)));
    return clamp((0.5 * x) * (1 + tanh(inner)), -1.0, {}) - (gelu(y, "tanh") * gain * inner);
  };
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const int64_t n : {1, 7, 1024, 1025, 70001}) {
      const std::vector<std::string> steps =
          checked_steps(f, randn({n}).to(dtype), randn({n}).to(dtype), randn({}).to(dtype));
      EXPECT_EQ(steps.size(), 1) << fmt::format("{}", fmt::join(steps, "; "));
    }
  }
}

TEST_F(Fusion, EndsAChainAtWhatBroadcastsConvertsOrIsReadOutside) {
  const auto f = [](const Tensor& x, const Tensor& row, const Tensor& counts) {
    const Tensor shared = exp(-x);
    return std::tuple(cos(sin(shared + row) * 2), shared.sum(), (x.t() + 1) * 2 + x,
                      abs(x * counts));
  };
  EXPECT_THAT(checked_steps(f, randn({5, 5}), randn({5}), randint(9, {5, 5})),
              ::testing::IsSupersetOf({"neg + exp", "sin + mul + cos", "sum"}));
}

TEST_F(Fusion, FoldsWhatDependsOnlyOnConstants) {
  const auto f = [w = randn({6})](const Tensor& x) {
    return x * softmax(arange(6) * flip(w, {0}), 0).split(3)[1];
  };
  EXPECT_THAT(checked_steps(f, randn({3})), ElementsAre("mul"));
}

}  // namespace
}  // namespace strata
