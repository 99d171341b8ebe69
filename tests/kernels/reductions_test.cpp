#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <cmath>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

struct Expected {
  Tensor sum;
  Tensor max;
  Tensor argmax;
};

/// The results in float64, with `keepdim`.
Expected reduce_by_loops(const Tensor& x, const Dims& dims) {
  Dims order;
  Shape shape = x.sym_sizes();
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) {
      order.push_back(dim);
    }
  }
  for (const int64_t dim : dims) {
    order.push_back(dim);
    shape[dim] = 1;
  }
  const std::vector<double> values = permute(x, order).to_vector<double>();
  const int64_t count = x.numel() / numel(shape).guard();
  std::vector<double> sums;
  std::vector<double> peaks;
  std::vector<double> places;
  for (const double* run = values.data(); run != values.data() + values.size(); run += count) {
    double total = 0;
    int64_t best = 0;
    for (int64_t i = 0; i < count; ++i) {
      total += run[i];
      best = run[i] > run[best] ? i : best;
    }
    sums.push_back(total);
    peaks.push_back(run[best]);
    places.push_back(static_cast<double>(best));
  }
  return {from_doubles(sums, shape, DType::float64), from_doubles(peaks, shape, DType::float64),
          from_doubles(places, shape, DType::int64)};
}

/// Sizes around those of vectors, blocks, tiles and pieces.
std::vector<std::pair<Shape, Dims>> geometries() {
  return {{{1}, {0}},
          {{67}, {0}},
          {{4097}, {0}},
          {{140001}, {0}},
          {{37, 19}, {0}},
          {{37, 19}, {1}},
          {{37, 19}, {0, 1}},
          {{270, 1030}, {0}},
          {{270, 530}, {1}},
          {{3000, 3}, {0}},
          {{3000, 3}, {1}},
          {{5, 6, 17}, {1}},
          {{5, 6, 17}, {0, 2}},
          {{3, 1, 9, 10}, {1, 2}},
          {{7, 2, 20001}, {0, 2}}};
}

TEST(Reductions, MatchPlainLoopsInEveryLayout) {
  for (const auto& [shape, dims] : geometries()) {
    // Wide enough that the extreme can lie in any block, narrow enough for ties and exact sums.
    const Tensor source = randint(-40, 41, shape) * randint(0, 40, shape);
    const Expected expected = reduce_by_loops(source, dims);
    for (const DType dtype : {DType::float32, DType::float64, DType::int64, DType::int16}) {
      for (const Tensor& x : in_several_layouts(to(source, dtype))) {
        SCOPED_TRACE(to_string(x.spec()) + " over " + to_string(dims));
        ASSERT_THAT(sum(x, dims, true),
                    IsClose(to(expected.sum, is_floating(dtype) ? dtype : DType::int64), exactly));
        ASSERT_THAT(amax(x, dims, true), IsClose(to(expected.max, dtype), exactly));
        ASSERT_THAT(amin(-x, dims, true), IsClose(to(-expected.max, dtype), exactly));
        if (dims.size() == 1) {
          ASSERT_THAT(argmax(x, dims[0], true), IsClose(expected.argmax));
          ASSERT_THAT(std::get<1>(min(-x, dims[0], true)), IsClose(expected.argmax));
        } else if (std::ssize(dims) == x.dim()) {
          ASSERT_THAT(argmax(x, std::nullopt, true), IsClose(expected.argmax));
        }
      }
    }
  }
}

TEST(Reductions, DoNotDependOnTheNumberOfThreads) {
  const Tensor x = randn({700, 600});
  for (const Dims& dims : {Dims{0}, Dims{1}, Dims{0, 1}}) {
    const auto total = [&] { return sum(x, dims); };
    EXPECT_THAT(with_threads(3, total), IsClose(with_threads(1, total), exactly));
  }
}

TEST(Reductions, TakeRankZero) {
  const Tensor x = tensor(2.5);
  EXPECT_THAT(sum(x, 0), IsClose(x));
  EXPECT_THAT(mean(x, -1, true), IsClose(x));
  EXPECT_THAT(argmax(x, 0), HasValues(0));
  EXPECT_FALSE(amax(x).shares_storage(x));
}

TEST(Reductions, OfNothingGiveTheirIdentity) {
  const Tensor x = ones({2, 0});
  EXPECT_THAT(sum(x, 1), HasValues({0, 0}));
  EXPECT_THAT(mean(x), HasValues(quiet_nan));
  EXPECT_THAT(logsumexp(x, 1), HasValues({-infinity, -infinity}));
  EXPECT_THAT(all(x), HasValues(true));
  EXPECT_THAT(any(x), HasValues(false));
  EXPECT_THAT(amax(x, 0).sizes(), ElementsAre(0));
  EXPECT_THAT([&] { return argmax(x, 1); }, Fails<ShapeError>("dimension 1 has no elements"));
  EXPECT_THAT([&] { return max(x); }, Fails<ShapeError>("'self' has shape [2, 0]"));
}

TEST(Reductions, RejectBadDimsAndDtypes) {
  EXPECT_THAT([] { return sum(ones({2, 3}), 2); }, Fails<ShapeError>("'dim'"));
  EXPECT_THAT([] { return amax(ones({2, 3}), {1, -1}); }, Fails<ShapeError>("'dim'"));
  EXPECT_THAT([] { return mean(tensor({1, 2})); }, Fails<TypeError>("'self' is int64"));
  EXPECT_THAT([] { return mean(ones({2}), DType::int32); }, Fails<TypeError>("'dtype' is int32"));
  EXPECT_THAT([] { return var(tensor({1, 2})); }, Fails<TypeError>("'self' is int64"));
}

TEST(Sum, StaysExactLongAfterAFloatWouldStall) {
  EXPECT_THAT(sum(expand(ones({10'000}), {10'000, 10'000})), HasValues(1e8, exactly));
  EXPECT_THAT(sum(expand(ones({4}), {17'000'000, 4}), 0), IsClose(full({4}, 17e6), exactly));
  EXPECT_THAT(sum(ones({4096}, DType::bfloat16)), HasValues(4096, exactly));
  EXPECT_THAT(mean(full({1000}, 60000, DType::float16)), HasValues(60000, exactly));
}

TEST(Sum, PromotesIntegersAndCastsBeforeAdding) {
  EXPECT_THAT(sum(full({3}, 200, DType::uint8)), IsClose(tensor(600)));
  EXPECT_THAT(sum(tensor({true, true, false})), IsClose(tensor(2)));
  EXPECT_THAT(sum(tensor({0.9, 1.9}), DType::int32), IsClose(tensor(1, DType::int32)));
  EXPECT_THAT(sum(tensor({1, -1}), DType::boolean), IsClose(tensor(true)));
  EXPECT_THAT(mean(tensor({1, 2}), DType::float64), IsClose(tensor(1.5, DType::float64)));
}

TEST(SumToSize, UndoesABroadcast) {
  const Tensor x = ones({2, 3, 4});
  EXPECT_THAT(sum_to_size(x, {4}), IsClose(full({4}, 6.0)));
  EXPECT_THAT(sum_to_size(x, {3, 1}), IsClose(full({3, 1}, 8.0)));
  EXPECT_THAT(sum_to_size(x, {}), HasValues(24));
  EXPECT_TRUE(sum_to_size(x, {2, 3, 4}).shares_storage(x));
  EXPECT_THAT([&] { return sum_to_size(x, {3}); }, Fails<ShapeError>("'size' is [3]"));
}

TEST(Extremes, ChooseTheFirstNaN) {
  for (const int64_t place : {0, 70, 4100}) {
    const Tensor x = randn({4200, 5});
    fill_(x[place], quiet_nan);
    fill_(x[4199], quiet_nan);
    for (const Tensor& each : in_several_layouts(x)) {
      EXPECT_THAT(amin(each, 0), IsClose(full({5}, quiet_nan)));
      EXPECT_THAT(argmax(each, 0), IsClose(full({5}, place)));
    }
  }
}

TEST(Extremes, ReachTheEndsOfTheirRange) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const int64_t count : {1, 5, 200}) {
      const Tensor highest = full({count}, infinity, {dtype});
      // Asserted, since the search for a wrong extreme would run off the end.
      ASSERT_THAT(max(-highest), HasValues(-infinity));
      ASSERT_THAT(min(highest), HasValues(infinity));
      EXPECT_THAT(argmax(-highest), HasValues(0));
      EXPECT_THAT(argmin(highest), HasValues(0));
    }
  }
  EXPECT_THAT(argmax(tensor({INT64_MAX - 1, INT64_MAX})), HasValues(1));
}

TEST(AllAndAny, TestForNonZero) {
  const Tensor x = tensor({{0.0, 0.5}, {quiet_nan, -1.0}});
  EXPECT_THAT(all(x, 1), IsClose(tensor({false, true})));
  EXPECT_THAT(any(x), IsClose(tensor(true)));
  EXPECT_THAT(any(tensor({0, 7}, DType::uint8)), IsClose(tensor(1, DType::uint8)));
}

TEST(Var, IsAccurateFarFromZero) {
  const Tensor x = tensor({0.0, 1.0, 1.0}) + 1e7;
  EXPECT_THAT(var(x), HasValues(1.0 / 3));
  EXPECT_THAT(std(x, 0, 0), HasValues(std::sqrt(2.0 / 9)));
  EXPECT_THAT(var(x, 0, 0.5), HasValues(2.0 / 3 / 2.5));
  EXPECT_THAT(var(x, 0, 5), HasValues(infinity));
  EXPECT_THAT(var(ones({1})), HasValues(quiet_nan));
}

TEST(Logsumexp, NeitherOverflowsNorTripsOverInfinity) {
  const Tensor x = tensor({{1000.0, 1000.0}, {-infinity, -infinity}, {infinity, 0.0}});
  EXPECT_THAT(logsumexp(x, 1), HasValues({1000 + std::log(2.0), -infinity, infinity}));
}

TEST(Reductions, HaveFirstAndSecondDerivatives) {
  using X = const Tensor&;
  const Tensor distinct = view(randperm(12) / 4, {2, 3, 2});
  EXPECT_EQ(derivative_faults([](X x) { return sum(x * x, {0, 2}); }, distinct), "");
  EXPECT_EQ(derivative_faults([](X x) { return mean(x * x, 1, true) + mean(x); }, distinct), "");
  EXPECT_EQ(derivative_faults([](X x) { return square(amax(x, {1, 2})) + min(x); }, distinct), "");
  EXPECT_EQ(derivative_faults([](X x) { return square(std::get<0>(max(x, -2))); }, distinct), "");
  EXPECT_EQ(derivative_faults([](X x) { return var(x, 1) + std(x); }, distinct), "");
  EXPECT_EQ(derivative_faults([](X x) { return logsumexp(x, 1); }, distinct), "");
}

TEST(Reductions, GiveTiesAFiniteGradient) {
  const Tensor x = tensor({3.0, 1.0, 3.0}).requires_grad_();
  EXPECT_THAT(gradients(max(x), {x})[0], HasValues({0.5, 0, 0.5}));
  EXPECT_THAT(gradients(std::get<0>(max(x, 0)), {x})[0], HasValues({1, 0, 0}));
  EXPECT_THAT(gradients(std(slice(x, 0, 0, 3, 2)), {x})[0], HasValues({0, 0, 0}));
}

}  // namespace
}  // namespace strata
