#include <strata/autograd/transforms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/trace.h>
#include <strata/modes/vmap.h>

#include <cmath>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using enum DType;

constexpr int64_t many = 100000;
/// Six standard errors of the mean of so many draws, if the deviation of one is 0.5.
constexpr Tolerance by_chance{0, 0.01};

TEST(Sampling, ValuesDependOnNeitherThreadsNorInstructionSetNorStrides) {
  const auto tosses = [](const Tensor& x) { return bernoulli_(x, 0.3, Generator(7)); };
  const auto waits = [](const Tensor& x) { return exponential_(x, 2, Generator(7)); };
  const auto picks = [&](const Tensor& x) {
    return multinomial(tosses(x) + 1, 5, false, Generator(7));
  };
  for (const auto& draw : std::vector<std::function<Tensor(const Tensor&)>>{tosses, waits, picks}) {
    const Tensor expected = with_threads(1, [&] { return draw(empty({401, 100})); });
    on_each_instruction_set([&] {
      EXPECT_THAT(with_threads(3, [&] { return draw(empty({100, 401}).t()); }), IsClose(expected));
    });
  }
}

TEST(Bernoulli, GivesOnesAsOftenAsAsked) {
  const Generator generator(1);
  for (const DType dtype : {boolean, int32, bfloat16, float64}) {
    for (const double p : {0.0, 0.2, 1.0}) {
      const Tensor x = bernoulli_(empty({many}, dtype), p, generator);
      EXPECT_THAT(mean(x, float64), HasValues(p, p == 0.2 ? by_chance : exactly));
    }
  }
  const Tensor p = tensor({0.0, 0.25, 1.0});
  EXPECT_THAT(mean(bernoulli(expand(p, {many, 3}), generator), 0), IsClose(p, by_chance));
  EXPECT_THAT(mean(bernoulli_(empty({many, 3}, uint8), p, generator), 0, false, float32),
              IsClose(p, by_chance));
}

TEST(Bernoulli, RefusesWhatIsNoProbability) {
  EXPECT_THAT([] { return bernoulli_(empty({2}), 1.5); }, Fails<ValueError>("'p' is 1.5"));
  on_each_instruction_set([] {
    EXPECT_THAT([] { return bernoulli(tensor({0.5, -2.0})); },
                Fails<ValueError>("'self' holds -2"));
    EXPECT_THAT([] { return bernoulli_(empty({2}), tensor(quiet_nan)); },
                Fails<ValueError>("'p' holds nan"));
  });
  EXPECT_THAT([] { return bernoulli_(empty({2}), ones({3, 2})); },
              Fails<ShapeError>("'p' has shape [3, 2]"));
}

TEST(Bernoulli, IsCheckedWhenItsTraceRuns) {
  auto traced = trace([](const Tensor& p) { return bernoulli(p); }, ones({2}));
  EXPECT_THAT(traced(tensor({0.0, 1.0})), HasValues({0, 1}));
  EXPECT_THAT([&] { return traced(tensor({0.0, 2.0})); }, Fails<ValueError>("holds 2"));
}

TEST(Exponential, HasTheMeanAndTheTailOfItsRate) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = exponential_(empty({many}, dtype), 2, Generator(2));
    EXPECT_THAT(mean(x), HasValues(0.5, by_chance));
    EXPECT_THAT(mean(x > 1, float64), HasValues(std::exp(-2), by_chance));
    EXPECT_GT(min(x).item<double>(), 0);
  }
  EXPECT_THAT([] { return exponential_(empty({2}), 0); }, Fails<ValueError>("'lambd' is 0"));
}

TEST(Normal, TakesNumbersOrTensors) {
  const Generator generator(3);
  const Tensor means = full({many}, 4.0);
  const Tensor deviations = full({many}, 0.5);
  for (const Tensor& x :
       {normal(4, 0.5, {many}, {}, generator), normal(means, 0.5, generator),
        normal(4, deviations, generator), normal(tensor(4.0), deviations, generator)}) {
    EXPECT_THAT(mean(x), HasValues(4, by_chance));
    EXPECT_THAT(strata::std(x), HasValues(0.5, by_chance));
  }
  EXPECT_THAT([&] { return normal(means, -deviations); }, Fails<ValueError>("'std' holds -0.5"));
}

TEST(Multinomial, DrawsInProportionToTheWeights) {
  const Tensor weights = tensor({1.0, 0.0, 4.0, 3.0, 0.0, 2.0, 0.0});
  const Tensor picks = multinomial(weights, many, true, Generator(4));
  const Tensor shares = mean(unsqueeze(picks, 1) == arange(7), 0, false, float32);
  EXPECT_THAT(shares, IsClose(weights / 10, by_chance));
  EXPECT_THAT(shares == 0, IsClose(weights == 0));
}

TEST(Multinomial, WithoutReplacementDrawsFromWhatIsLeft) {
  const Tensor picks =
      multinomial(expand(tensor({2.0, 1.0, 1.0}), {many, 3}), 2, false, Generator(5));
  // The first category comes second if another came first, and then in two cases of three.
  EXPECT_THAT(mean(picks == 0, 0, false, float32), HasValues({0.5, 1.0 / 3}, by_chance));

  std::vector<int64_t> order =
      multinomial(exp(arange(-50.0, 51.0, 1, float64) * 10), 101).to_vector<int64_t>();
  std::ranges::sort(order);
  EXPECT_EQ(order, arange(101).to_vector<int64_t>());
}

TEST(Multinomial, RefusesWeightsThatAllowNoDraw) {
  const auto drawing = [](const Tensor& weights, int64_t count) {
    return [=] { return multinomial(weights, count); };
  };
  EXPECT_THAT(drawing(tensor({1.0, -1.0}), 1), Fails<ValueError>("holds -1"));
  EXPECT_THAT(drawing(tensor({1.0, infinity}), 1), Fails<ValueError>("holds inf"));
  EXPECT_THAT(drawing(tensor({1.0, 0.0}), 2), Fails<ValueError>("1 positive weights, but needs 2"));
  EXPECT_THAT(drawing(ones({2}), 3), Fails<ValueError>("without 'replacement'"));
  EXPECT_THAT(drawing(ones({2}), 0), Fails<ValueError>("'num_samples' is 0"));
  EXPECT_THAT(drawing(ones({2, 0}), 1), Fails<ShapeError>("needs categories"));
  EXPECT_THAT(drawing(ones({}), 1), Fails<ShapeError>("1 or 2 dimensions"));
}

TEST(Sampling, UnderVmapExamplesShareADrawOrHaveTheirOwn) {
  const Tensor p = full({2, 200}, 0.5);
  for (const auto& draw : std::vector<std::function<Tensor(const Tensor&)>>{
           [](const Tensor& x) { return bernoulli(x); },
           [](const Tensor& x) { return bernoulli_(clone(x)); },
           [](const Tensor& x) { return normal(x, x); },
           [](const Tensor& x) { return multinomial(x, 50); },
           [](const Tensor& x) { return dropout_(clone(x), 0.5); }}) {
    for (const Randomness randomness : {Randomness::same, Randomness::different}) {
      const Tensor rows = vmap(draw, {.randomness = randomness})(p);
      EXPECT_EQ(all(rows[0] == rows[1]).item<bool>(), randomness == Randomness::same);
    }
  }
}

TEST(Dropout, GivesItsMaskAndDifferentiatesThroughIt) {
  const Tensor x = arange(1.0, 101.0);
  const auto [y, kept] = native_dropout(x, 0.75);
  EXPECT_THAT(y, IsClose(where(kept, 4 * x, 0)));
  EXPECT_THAT(std::get<1>(native_dropout(x, 0.75, false)), IsClose(ones({100}, boolean)));

  manual_seed(6);
  const Tensor factors = dropout(ones_like(x), 0.75);
  manual_seed(6);
  EXPECT_THAT(grad([](const Tensor& v) { return sum(dropout_(clone(v), 0.75)); })(x),
              IsClose(factors));
}

}  // namespace
}  // namespace strata
