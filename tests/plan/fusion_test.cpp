#include <fmt/ranges.h>

#include <cmath>
#include <limits>
#include <random>

#include "planned.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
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
  const auto block = [stem = conv(32, 32), a = conv(32, 32), b = conv(32, 32), m = normalised(32),
                      n = normalised(32)](const Tensor& image) {
    const Tensor x = stem(image);
    return relu_(n(b(relu_(m(a(x))))).add_(x)).mean({2, 3});
  };
  EXPECT_THAT(
      checked_steps(block, randn({2, 32, 9, 8})),
      ElementsAre("copy", "convolution",
                  "convolution + _native_batch_norm_legit_no_training + relu_",
                  "convolution + _native_batch_norm_legit_no_training + add_ + relu_", "mean"));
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
  const auto net = [a = conv(3, 8), b = conv(8, 9, 2)](const Tensor& x) {
    const Tensor y = a(x);
    return b(max_pool2d(cat({y.slice(1, 4), tanh(y).slice(1, 0, 4)}, 1), {2, 2})).flatten(1);
  };
  std::vector<std::string> steps = checked_steps(net, randn({2, 3, 12, 12}));
  std::erase(steps, "pad");
  // The image is staged for each convolution, and the result is put in order once.
  EXPECT_THAT(steps, ElementsAre("copy", "convolution", "tanh", "cat", "copy",
                                 "max_pool2d_with_indices", "copy", "convolution", "copy"));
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

TEST_F(Fusion, ConvolvesAsTheOperatorDoesAtOddSizes) {
  std::mt19937 draws(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto among = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[draws() % choices.size()];
  };
  for (int trial = 0; trial < 80; ++trial) {
    const int64_t in = among({1, 5, 32, 48, 80});
    const int64_t groups = among({1, 1, in, in % 2 == 0 ? 2 : 1});
    const int64_t out = groups == in ? in : groups * among({9, 32, 70});
    const Shape filter = trial % 2 == 0 ? Shape{3, 3} : Shape{among({1, 2, 5}), among({1, 3, 4})};
    const Shape stride = {among({1, 1, 1, 2}), among({1, 1, 1, 1, 3})};
    const Shape padding = {among({0, 1, 2}), among({0, 1, 3})};
    const Shape dilation = {among({1, 1, 1, 1, 2}), 1};
    const Tensor w = weights({out, in / groups, filter[0], filter[1]});
    const Tensor bias = randn({out});
    const Tensor x = randn({among({1, 3}), in, among({9, 14}), among({4, 17})});
    const auto f = [&](const Tensor& image) {
      return relu(conv2d(image, w, bias, stride, padding, dilation, groups));
    };
    const Tensor given = trial % 3 == 0 ? x.contiguous(MemoryFormat::channels_last) : x;
    EXPECT_THAT(compile(f)(given), IsClose(f(given))) << trial;
  }
}

TEST_F(Fusion, FollowsAProductThroughItsViews) {
  const auto mlp = [up = weights({200, 70}), down = weights({70, 200}), bias = randn({200}),
                    gain = randn({70})](const Tensor& x) {
    return (x + (linear(gelu(linear(x, up, bias)), down) * gain)).view({-1});
  };
  EXPECT_THAT(checked_steps(mlp, randn({3, 11, 70})),
              ElementsAre("addmm + gelu", "mm + mul + add"));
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
  const Tensor x = tensor(values).view({12, 1, 1, 1});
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
  const auto f = [a = conv(4, 8), scale = tensor({inf, 1.0F}).repeat({4}).view({8, 1, 1})](
                     const Tensor& x) { return (a(x) * scale).amax({2, 3}); };
  EXPECT_THAT(checked_steps(f, randn({1, 4, 5, 5})), Contains("convolution + mul"));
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

TEST_F(Fusion, KeepsAHugeOrSpecialInputToTheWindowsThatHaveIt) {
  for (const int64_t channels : {8, 32}) {  // The second takes Winograd's method.
    for (const float special : {1e20F, 3e38F, inf, NAN}) {
      const auto block = [a = conv(channels, channels), norm = normalised(channels)](
                             const Tensor& x) { return relu(norm(a(x)) + x); };
      const Tensor x = randn({1, channels, 13, 12}).contiguous(MemoryFormat::channels_last);
      x[{0, 7, 5, 5}].fill_(special);
      const auto compiled = compile(block);
      // That method rounds each product as if its weight were the filter's largest.
      EXPECT_THAT(compiled(x), IsClose(block(x), Tolerance{1e-3, 1e-5}));
      EXPECT_THAT(plan_report(compiled).steps, Contains(HasSubstr("no_training + add + relu")));
    }
  }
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

TEST_F(Fusion, GoesThroughBroadcastsCastsComparisonsAndReductions) {
  const auto f = [](const Tensor& x, const Tensor& row, const Tensor& counts) {
    const Tensor shared = exp(-x);
    return std::tuple(cos(sin(shared + row) * 2), shared.sum(),
                      where(counts > 4, x, row).to(DType::float16), abs(x * counts).amax(0));
  };
  EXPECT_EQ(checked_steps(f, randn({5, 5}), randn({5}), randint(9, {5, 5})).size(), 1);
}

TEST_F(Fusion, RoundsEachNarrowValueAsItsCallDoes) {
  const auto f = [](const Tensor& x, const Tensor& bytes) {
    return std::pair(((x * 3 + 0.1) - x) * x, (bytes * 7 + 100) / 2);
  };
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    const Tensor x = randn({300}).to(dtype);
    const Tensor bytes = randint(255, {300}).to(DType::uint8);
    const auto [narrow, wrapped] = compile(f)(x, bytes);
    EXPECT_TRUE(equal(narrow, f(x, bytes).first));
    EXPECT_TRUE(equal(wrapped, f(x, bytes).second));
  }
}

TEST_F(Fusion, RoundsAProductBeforeItIsAdded) {
  const auto f = compile([](const Tensor& a, const Tensor& b, const Tensor& product) {
    return std::pair(a * b - product, product - b * a);
  });
  for (const Shape& shape : {Shape(), Shape{100}}) {
    const Tensor a = randn(shape);
    const Tensor b = randn(shape);
    expect_close(f(a, b, a * b), {zeros(shape), zeros(shape)}, Tolerance{});
  }
}

TEST_F(Fusion, MakesOneLoopOfANormThatIsWrittenOut) {
  const auto f = [gain = randn({96})](const Tensor& x) {
    const Tensor centred = x - x.mean(-1, true);
    return centred * rsqrt(pow(centred, 2).mean(-1, true) + 1e-5) * gain;
  };
  EXPECT_EQ(checked_steps(f, randn({3, 70, 96})).size(), 1);
}

TEST_F(Fusion, ReducesABroadcastWithoutHoldingIt) {
  const auto energy = [](const Tensor& x) {
    const Tensor d = x.unsqueeze(1) - x.unsqueeze(0);
    return rsqrt((d * d).sum(-1) + 1).sum();
  };
  const Tensor x = randn({400, 3});
  const auto forces = compile(grad(energy));
  EXPECT_THAT(forces(x), IsClose(grad(energy)(x), Tolerance{1e-4, 1e-4}));
  EXPECT_LT(plan_report(forces).arena_bytes, sizeof(float) * 400 * 400);
}

TEST_F(Fusion, MakesOneProductOfThoseThatShareAnInput) {
  const auto f = [a = weights({64, 40}), b = weights({128, 40}),
                  bias = randn({128})](const Tensor& x) {
    return linear(x, b, bias).slice(1, 64) * linear(x, a, bias.slice(0, 0, 64)).sum(0);
  };
  EXPECT_THAT(checked_steps(f, randn({9, 40})), ElementsAre("addmm | addmm", "sum + mul"));
}

TEST_F(Fusion, KeepsAttentionToLargeValuesFinite) {
  const auto f = [](const Tensor& q, const Tensor& v) { return mm(softmax(mm(q, q.t()), -1), v); };
  EXPECT_THAT(checked_steps(f, zeros({64, 16}), full({64, 16}, 1e38)), ElementsAre("attention"));
}

TEST_F(Fusion, FindsAttentionThatIsWrittenOut) {
  const Tensor mask = triu(full({20, 24}, -inf), 1);
  mask[3].fill_(-inf);
  for (const bool spares_blind_queries : {false, true}) {
    const auto f = [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      const Tensor scores = (matmul(q, k.transpose(-1, -2)) / 3) + mask;
      const Tensor weights = softmax(scores, -1);
      const Tensor is_blind = logical_not(any(logical_not(scores == -inf), -1, true));
      return matmul(spares_blind_queries ? where(is_blind, zeros_like(weights), weights) : weights,
                    v);
    };
    EXPECT_THAT(checked_steps(f, randn({2, 3, 20, 8}), randn({2, 3, 24, 8}), randn({2, 3, 24, 5})),
                ElementsAre("attention"));
  }
}

TEST_F(Fusion, FoldsWhatDependsOnlyOnConstants) {
  const auto f = [w = randn({6})](const Tensor& x) {
    return x * softmax(arange(6) * flip(w, {0}), 0).split(3)[1];
  };
  EXPECT_THAT(checked_steps(f, randn({3})), ElementsAre("mul"));
}

}  // namespace
}  // namespace strata
