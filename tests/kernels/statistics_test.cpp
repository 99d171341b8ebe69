#include <strata/kernels/calculus.h>
#include <strata/kernels/fractional_pooling.h>
#include <strata/kernels/statistics.h>
#include <strata/runtime.h>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

TEST(Covariance, FrequenciesStandForRepeatedObservations) {
  const Tensor x = tensor({{0.0, 1.0, 5.0}, {2.0, 1.0, 0.0}});
  EXPECT_THAT(cov(x), HasValues({{7.0, -2.5}, {-2.5, 1.0}}));
  const Tensor counts = tensor({2, 0, 3});
  EXPECT_THAT(cov(x, 1, counts), IsClose(cov(repeat_interleave(x, counts, 1))));
  EXPECT_THAT(cov(x, 1, {}, full({3}, 0.3)), IsClose(cov(x)));
  EXPECT_THAT(corrcoef(stack({x[0] * 1e30, x[0] * -1e-30})), HasValues({{1, -1}, {-1, 1}}));
  EXPECT_THAT([&] { return cov(x, 1, -counts); }, Fails<ValueError>("'fweights' holds -2"));
  EXPECT_THAT([&] { return cov(x, 1, counts * 0); }, Fails<ValueError>("sum of the weights"));
}

TEST(Calculus, IsExactForLowDegrees) {
  const Tensor x = tensor({0.0, 1.0, 3.0, 4.0});
  EXPECT_THAT(trapezoid(2 * x, x), HasValues(16));
  EXPECT_THAT(trapz(x, 2.0), HasValues(12));
  EXPECT_THAT(cumulative_trapezoid(2 * x, x), HasValues({1, 9, 16}));
  EXPECT_THAT(gradient(x * x, std::vector{x}, {}, 2)[0], IsClose(2 * x));
  const std::vector<Tensor> slopes = gradient(tensor({{1, 4, 9}, {2, 6, 12}}), 0.5);
  EXPECT_THAT(slopes, ::testing::ElementsAre(HasValues({{2, 4, 6}, {2, 4, 6}}),
                                             HasValues({{6, 8, 10}, {8, 10, 12}})));
  EXPECT_THAT([&] { return gradient(ones({5}), std::vector{x}); }, Fails<ShapeError>("'spacing'"));
  EXPECT_THAT([] { return gradient(ones({2}), 1, 0, 2); }, Fails<ShapeError>("needs 3 elements"));
}

TEST(Frequencies, ModeIsTheLeastOfTheCommonestAtItsLastPlace) {
  const auto [values, indices] = mode(tensor({{3, 1, 3, 1, 2}, {5, 4, 9, 9, 9}}));
  EXPECT_THAT(values, HasValues({1, 9}));
  EXPECT_THAT(indices, HasValues({3, 4}));
  const Tensor many = randint(50, {10007}, {}, Generator(1));
  EXPECT_THAT(std::get<0>(mode(many)), IsClose(argmax(bincount(many))));
  EXPECT_THAT([] { return mode(ones({2, 0})); }, Fails<ShapeError>("no element"));
}

TEST(Frequencies, DistinctRowsAreThoseOfTheirCodes) {
  const Tensor rows = randint(5, {1001, 3}, {}, Generator(1));
  const auto code = [](const Tensor& x) { return sum(x * tensor({25, 5, 1}), 1); };
  const auto [values, inverse, counts] = unique_dim(rows.t(), 1);
  EXPECT_THAT(code(values.t()), IsClose(std::get<0>(unique_consecutive(msort(code(rows))))));
  EXPECT_THAT(index_select(values.t(), 0, inverse), IsClose(rows));
  EXPECT_THAT(counts, IsClose(bincount(inverse)));
}

TEST(Frequencies, CombinationsCostOnlyTheirResult) {
  EXPECT_THAT(combinations(tensor({1, 2, 3})), HasValues({{1, 2}, {1, 3}, {2, 3}}));
  EXPECT_THAT(combinations(tensor({1, 2}), 2, true), HasValues({{1, 1}, {1, 2}, {2, 2}}));
  EXPECT_EQ(combinations(arange(40), 38).size(0), 780);
  EXPECT_THAT([] { return combinations(arange(200), 100); }, Fails<ValueError>("'r' is 100"));
}

TEST(Histogram, BinsHoldTheirLeftEdgeAndTheLastItsRight) {
  const Tensor x = tensor({0.0, 1.0, 2.0, 4.0});
  const auto [counts, edges] = histogram(x, 2);
  EXPECT_THAT(counts, HasValues({2, 2}));
  EXPECT_THAT(edges, HasValues({0, 2, 4}));
  EXPECT_THAT(std::get<0>(histogram(x, tensor({1.0, 2.0, 4.0}), {.weight = x, .density = true})),
              HasValues({1.0 / 7, 3.0 / 7}));
  EXPECT_THAT(std::get<0>(histogramdd(stack({x, -x}, 1), {2, 1}, {.range = {{0, 2, -1, 0}}})),
              HasValues({{1}, {1}}));
  EXPECT_THAT([&] { return histogram(x / 0); }, Fails<ValueError>("'self' holds"));
}

TEST(SegmentReduce, GivesEachReductionAndItsEmptyValue) {
  const Tensor x = tensor({1.0, 2.0, 4.0});
  const Tensor lengths = tensor({2, 0, 1});
  EXPECT_THAT(segment_reduce(x, "mean", {lengths}), HasValues({1.5, quiet_nan, 4.0}));
  EXPECT_THAT(segment_reduce(x, "max", {lengths}), HasValues({2.0, -infinity, 4.0}));
  EXPECT_THAT(segment_reduce(x, "min", {.lengths = lengths, .initial = 3}), HasValues({1, 3, 3}));
  EXPECT_THAT(segment_reduce(x, "prod", {.offsets = tensor({1, 1, 2})}), HasValues({1, 2}));
  EXPECT_THAT([&] { return segment_reduce(x, "sum", {tensor({1, 1})}); },
              Fails<ValueError>("'lengths' adds up to 2"));
  EXPECT_THAT([&] { return segment_reduce(x, "sum", {.lengths = tensor({9}), .unsafe = true}); },
              Fails<ValueError>("more than 3"));
  EXPECT_THAT([&] { return segment_reduce(x, "sum", {.offsets = tensor({2, 1})}); },
              Fails<ValueError>("'offsets' holds 1 after 2"));
}

TEST(Quantile, InterpolatesTowardsAnInfinityAsLerpDoes) {
  const Tensor rows = tensor({{1.0, infinity}, {-infinity, 1.0}});
  EXPECT_THAT(quantile(rows, 0.25, 1), HasValues({infinity, quiet_nan}));
  EXPECT_THAT(quantile(rows, 0.5, 1), HasValues({quiet_nan, -infinity}));
  EXPECT_THAT(quantile(rows, 0.0, 1), HasValues({1.0, -infinity}));
}

TEST(FractionalPooling, SamplesPlaceTheWindowsOfTheWidthFirst) {
  const Tensor x = arange(36.0).view({1, 6, 6});
  const auto [values, indices] = fractional_max_pool2d(x, {1, 1}, {3, 3}, tensor({{{0.3, 0.1}}}));
  EXPECT_THAT(indices, HasValues({{{0, 3, 5}, {12, 15, 17}, {30, 33, 35}}}));
  EXPECT_THAT(values, IsClose(indices.to(DType::float32)));
  EXPECT_THAT([&] { return fractional_max_pool2d(x, {3, 3}, {5, 5}, zeros({1, 1, 2})); },
              Fails<ShapeError>("no room"));
  EXPECT_THAT([&] { return fractional_max_pool2d(x, {2, 2}, {3, 3}, full({1, 1, 2}, 7.0)); },
              Fails<ValueError>("'random_samples' holds 7"));
}

}  // namespace
}  // namespace strata
