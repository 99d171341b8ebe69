#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>
#include <strata/testing/matchers.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/instruction_sets.h"

namespace strata {
namespace {

double moment(const Tensor& x, int order) {
  double total = 0;
  for (const double value : x.to_vector<double>()) {
    total += std::pow(value, order);
  }
  return total / static_cast<double>(x.numel());
}

TEST(Random, StreamIsPhilox4x32With10Rounds) {
  on_each_instruction_set([] {
    // The top 24 bits of the published answer for a zero key and counter.
    EXPECT_THAT(rand({4}, {}, Generator(0)),
                HasValues({0x0.6627e8p0, 0x0.e169c5p0, 0x0.bc57acp0, 0x0.9b00dbp0}, Tolerance{}));
  });
}

TEST(Random, ValuesDependOnNeitherThreadsNorInstructionSetNorStrides) {
  const int threads = num_threads();
  set_num_threads(1);
  const Tensor uniform = rand({301, 100}, {}, Generator(7));
  const Tensor normal = randn({301, 100}, {}, Generator(7));
  set_num_threads(3);
  on_each_instruction_set([&] {
    EXPECT_THAT(uniform_(empty({100, 301}).t(), 0, 1, Generator(7)), IsClose(uniform, Tolerance{}));
    EXPECT_THAT(randn({301, 100}, {}, Generator(7)), IsClose(normal));
  });
  set_num_threads(threads);
}

TEST(Random, NormalValuesAreTheBoxMullerTransformOfUniformOnes) {
  const Tensor uniform = to(rand({100, 2, 16}, {}, Generator(7)), DType::float64);
  const Tensor radius = sqrt(-2 * log(1 - select(uniform, 1, 0)));
  const Tensor angle = 2 * std::numbers::pi * select(uniform, 1, 1);
  on_each_instruction_set([&] {
    const Tensor normal = to(randn({100, 2, 16}, {}, Generator(7)), DType::float64);
    EXPECT_THAT(select(normal, 1, 0), IsClose(radius * cos(angle), Tolerance{0, 2e-6}));
    EXPECT_THAT(select(normal, 1, 1), IsClose(radius * sin(angle), Tolerance{0, 2e-6}));
  });
}

TEST(Random, EachCallMovesOnAndASeedStartsOver) {
  manual_seed(3);
  const std::vector<float> first = randn({5}).to_vector<float>();
  EXPECT_NE(randn({5}).to_vector<float>(), first);
  manual_seed(3);
  EXPECT_EQ(randn({5}).to_vector<float>(), first);
}

TEST(Random, MomentsAreThoseOfTheDistribution) {
  const Generator generator(11);
  // Each bound is about five standard errors.
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16}) {
    const Tensor normal = randn({100000}, dtype, generator);
    EXPECT_NEAR(moment(normal, 1), 0, 0.016);
    EXPECT_NEAR(moment(normal, 2), 1, 0.023);
    EXPECT_NEAR(moment(normal, 4), 3, 0.16);
    const Tensor uniform = uniform_(empty({100000}, dtype), -1, 3, generator);
    EXPECT_NEAR(moment(uniform, 1), 1, 0.018);
    EXPECT_NEAR(moment(uniform, 2), 7.0 / 3, 0.042);
    EXPECT_GE(std::ranges::min(uniform.to_vector<double>()), -1);
    EXPECT_LT(std::ranges::max(uniform.to_vector<double>()), 3);
  }
}

TEST(Random, IntegersCoverTheirRangeEvenly) {
  const auto values = randint(-2, 3, {50000}, {}, Generator(5)).to_vector<int64_t>();
  for (int64_t value = -2; value != 3; ++value) {
    EXPECT_NEAR(static_cast<double>(std::ranges::count(values, value)), 10000, 450);
  }
}

TEST(Random, EveryPermutationIsAsLikely) {
  const Generator generator(5);
  std::map<std::vector<int64_t>, int> counts;
  for (int i = 0; i != 6000; ++i) {
    ++counts[randperm(3, {}, generator).to_vector<int64_t>()];
  }
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) {
    EXPECT_THAT(order, ::testing::UnorderedElementsAre(0, 1, 2));
    EXPECT_NEAR(count, 1000, 145);
  }
}

TEST(Random, RefusesImpossibleRequestsWithoutDrawing) {
  const Generator::State before = default_generator().state();
  EXPECT_THROW((void)randn({2}, DType::int32), TypeError);
  EXPECT_THROW((void)randint(3, 3, {2}), ValueError);
  EXPECT_THROW((void)randperm(300, DType::uint8), ValueError);
  EXPECT_THROW(uniform_(empty({2}), 1, 0), ValueError);
  EXPECT_THROW(normal_(empty({2}), 0, -1), ValueError);
  EXPECT_THROW(normal_(empty({1}).expand({2})), ShapeError);
  EXPECT_EQ(default_generator().state(), before);
}

}  // namespace
}  // namespace strata
