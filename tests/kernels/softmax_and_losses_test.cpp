#include <strata/kernels/losses.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>

#include <cmath>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using X = const Tensor&;

/// In float64, whatever `x` is.
Tensor softmax_by_loops(const Tensor& x, int64_t dim) {
  const Tensor lines = transpose(x, dim, -1);
  std::vector<double> values = lines.to_vector<double>();
  for (auto line = values.begin(); line != values.end(); line += x.size(dim)) {
    double total = 0;
    std::for_each_n(line, x.size(dim), [&](double value) { total += std::exp(value); });
    std::for_each_n(line, x.size(dim), [&](double& value) { value = std::exp(value) / total; });
  }
  return transpose(from_doubles(values, lines.sym_sizes(), DType::float64), dim, -1);
}

TEST(Softmax, MatchesPlainLoopsInBothDirections) {
  const std::vector<std::pair<Shape, int64_t>> geometries = {
      {{1}, 0},        {{32, 10}, 1},  {{3, 16}, 1},  {{150, 131}, -1},
      {{150, 131}, 0}, {{3, 5, 2}, 1}, {{2, 7, 1}, 1}};
  for (const auto& [shape, dim] : geometries) {
    for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16}) {
      const Tensor source = randn(shape, dtype);
      const Tensor grad = randn(shape, dtype);
      const Tensor y = softmax_by_loops(source, dim);
      for (const Tensor& x : in_several_layouts(source)) {
        SCOPED_TRACE(to_string(x.spec()) + " over " + std::to_string(dim));
        ASSERT_THAT(softmax(x, dim), IsClose(to(y, dtype)));
        ASSERT_THAT(log_softmax(x, dim), IsClose(to(log(y), dtype)));
      }
      // In bfloat16, backward starts from a rounded result.
      if (dtype != DType::bfloat16) {
        const Tensor x = detach(source).requires_grad_();
        const Tensor g = to(grad, DType::float64);
        EXPECT_THAT(gradients(sum(softmax(x, dim) * grad), {x})[0],
                    IsClose(to(y * (g - sum(g * y, dim, true)), dtype)));
        EXPECT_THAT(gradients(sum(log_softmax(x, dim) * grad), {x})[0],
                    IsClose(to(g - (y * sum(g, dim, true)), dtype)));
      }
    }
  }
}

TEST(Softmax, TakesHugeAndMaskedScores) {
  EXPECT_THAT(softmax(tensor({1e30, -infinity, 1e30}), 0), HasValues({0.5, 0, 0.5}));
  EXPECT_THAT(log_softmax(tensor({1e30, 1e30}), 0), IsClose(full({2}, -std::log(2.0))));
  EXPECT_THAT(log_softmax(tensor({0.0, -500.0, -infinity}), 0), HasValues({0, -500, -infinity}));
}

TEST(Softmax, SpoilsOnlyTheLineThatHasNoAnswer) {
  const Tensor x = tensor({{quiet_nan, 0.0}, {infinity, 0.0}, {-infinity, -infinity}, {0.0, 0.0}});
  const Tensor expected = expand(tensor({{quiet_nan}, {quiet_nan}, {quiet_nan}, {0.5}}), {4, 2});
  EXPECT_THAT(softmax(x, 1), IsClose(expected));
  EXPECT_THAT(softmax(t(x), 0), IsClose(t(expected)));
}

TEST(Softmax, TakesAnyRankButOnlyFloats) {
  EXPECT_THAT(softmax(tensor(3.0), 0), HasValues(1));
  EXPECT_EQ(softmax(ones({2, 0}), 1).numel(), 0);
  EXPECT_THAT(softmax(tensor({1, 1}), 0, DType::float64), IsClose(full({2}, 0.5, DType::float64)));
  EXPECT_THAT([] { return softmax(tensor({1, 1}), 0); }, Fails<TypeError>("'self' is int64"));
  EXPECT_THAT([] { return log_softmax(ones({2}), 1); }, Fails<ShapeError>("'dim'"));
}

TEST(Softmax, HasFirstAndSecondDerivatives) {
  EXPECT_EQ(derivative_faults([](X x) { return square(softmax(x, 0)); }, randn({3, 2})), "");
  EXPECT_EQ(derivative_faults([](X x) { return square(log_softmax(x, 1)); }, randn({2, 3})), "");
}

TEST(NllLoss, WeighsAndIgnoresExamples) {
  const Tensor x = tensor({{-1.0, -2.0}, {-3.0, -4.0}, {quiet_nan, quiet_nan}});
  const Tensor target = tensor({1, 0, -100});
  const Tensor weight = tensor({1.0, 3.0});
  EXPECT_THAT(nll_loss(x, target, weight, Reduction::none), HasValues({6, 3, 0}));
  EXPECT_THAT(nll_loss(x, target, weight, Reduction::sum), HasValues(9));
  EXPECT_THAT(nll_loss(x, target, weight), HasValues(2.25));
  EXPECT_THAT(nll_loss(x, tensor({1, 1, 1}), {}, Reduction::mean, 1), HasValues(quiet_nan));
}

TEST(NllLoss, FindsTheClassesOfAnyRank) {
  EXPECT_THAT(nll_loss(tensor({-1.0, -2.0}), tensor(1), {}, Reduction::none), HasValues(2));
  const Tensor x = -view(arange(12.0), {2, 2, 3});
  EXPECT_THAT(nll_loss(x, tensor({{0, 1, 0}, {1, 1, 0}}), {}, Reduction::none),
              HasValues({{0, 4, 2}, {9, 10, 8}}));
}

TEST(NllLoss, NamesWhatIsWrong) {
  const Tensor x = zeros({2, 3});
  EXPECT_THAT([&] { return nll_loss(x, tensor({0, 3})); },
              Fails<IndexError>("'target' is 3 for example 1, but 'self' has 3 classes"));
  EXPECT_THAT([&] { return nll_loss(x, tensor({-1, 0})); }, Fails<IndexError>("'target' is -1"));
  EXPECT_THAT([&] { return nll_loss(x, tensor({0, 1, 2})); },
              Fails<ShapeError>("'target' has shape [3]"));
  EXPECT_THAT([&] { return nll_loss(x, zeros({2})); },
              Fails<TypeError>("'target' has dtype float32"));
  EXPECT_THAT([&] { return nll_loss(x, tensor({0, 1}), ones({2})); },
              Fails<ShapeError>("'weight' has shape [2]"));
  EXPECT_THAT([&] { nll_loss(x, tensor({0, 1}), ones({3}).requires_grad_()).backward(); },
              Fails<ValueError>("'weight' requires a gradient"));
}

TEST(CrossEntropy, TreatsIndicesAsOneHotProbabilities) {
  const Tensor x = randn({2, 3, 4});
  const Tensor target = randint(3, {2, 4});
  const Tensor one_hot = to(unsqueeze(target, 1) == view(arange(3), {3, 1}), DType::float32);
  const Tensor weight = rand({3});
  for (const double smoothing : {0.0, 0.25}) {
    EXPECT_THAT(cross_entropy_loss(x, target, weight, Reduction::none, -100, smoothing),
                IsClose(cross_entropy_loss(x, one_hot, weight, Reduction::none, -100, smoothing)));
    EXPECT_THAT(cross_entropy_loss(x, target, {}, Reduction::mean, -100, smoothing),
                IsClose(cross_entropy_loss(x, one_hot, {}, Reduction::mean, -100, smoothing)));
  }
}

TEST(CrossEntropy, SmoothsOnlyTheExamplesThatCount) {
  const Tensor x = log(tensor({{0.25, 0.75}, {0.5, 0.5}}));
  EXPECT_THAT(cross_entropy_loss(x, tensor({0, 7}), {}, Reduction::mean, 7, 0.5),
              HasValues((-0.75 * std::log(0.25)) - (0.25 * std::log(0.75))));
}

TEST(CrossEntropy, NamesWhatIsWrong) {
  const Tensor x = zeros({2, 3});
  EXPECT_THAT([&] { return cross_entropy_loss(x, zeros({2})); },
              Fails<ShapeError>("int64 class indices in shape [2]"));
  EXPECT_THAT([&] { return cross_entropy_loss(x, x, {}, Reduction::mean, 0); },
              Fails<ValueError>("'ignore_index' is 0"));
  EXPECT_THAT([&] { return cross_entropy_loss(x, x, {}, Reduction::mean, -100, 2); },
              Fails<ValueError>("'label_smoothing' is 2"));
}

TEST(MseLoss, BroadcastsAndDoesNotOverflowHalfway) {
  EXPECT_THAT(mse_loss(tensor({1.0, 4.0}), tensor(2.0), Reduction::none), HasValues({1, 4}));
  EXPECT_THAT(mse_loss(tensor({300, 0}, DType::float16), zeros({2}, DType::float16)),
              HasValues(45000));
  EXPECT_THAT([] { return mse_loss(ones({2}), ones({3})); }, Fails<ShapeError>("'target'"));
}

TEST(Losses, HaveFirstAndSecondDerivatives) {
  const Tensor target = tensor({{2, -100}, {0, 1}});
  const Tensor weight = tensor({0.5, 1.0, 2.0}, DType::float64);
  for (const Reduction reduction : {Reduction::none, Reduction::mean, Reduction::sum}) {
    for (const double smoothing : {0.0, 0.25}) {
      const auto loss = [&](X x) {
        return square(cross_entropy_loss(x, target, weight, reduction, -100, smoothing));
      };
      EXPECT_EQ(derivative_faults(loss, randn({2, 3, 2})), "");
    }
  }
  EXPECT_EQ(derivative_faults([](X x, X p) { return cross_entropy_loss(x, p); }, randn({2, 3}),
                              rand({2, 3})),
            "");
  EXPECT_EQ(derivative_faults([](X x, X y) { return mse_loss(x, y); }, randn({2, 3}), randn({3})),
            "");
}

}  // namespace
}  // namespace strata
