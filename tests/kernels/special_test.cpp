#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/special.h>

#include <cmath>
#include <numbers>

#include "by_name.h"
#include "kernels/numeric_helpers.h"
#include "support.h"

namespace strata {
namespace {

using std::numbers::egamma;
using std::numbers::ln2;
using std::numbers::pi;

constexpr double missing = NAN;

double at(Tensor (*function)(const Tensor&), double x) {
  return function(scalar_tensor(x, DType::float64)).item<double>();
}

TEST(Erfinv, UndoesErfFromTheCentreToTheTails) {
  for (const double y : {1e-200, 1e-9, 0.3, 0.5, 0.9, 1 - 1e-15}) {
    EXPECT_NEAR(std::erf(at(erfinv, -y)) / y, -1, 1e-15);
    EXPECT_NEAR(at(erfc, at(erfinv, y)) / (1 - y), 1, 1e-13);
  }
  EXPECT_EQ(at(erfinv, -1), -infinity);
  EXPECT_TRUE(std::isnan(at(erfinv, 1.5)));
}

TEST(Polygamma, HasKnownValuesOnBothSidesOfZero) {
  EXPECT_NEAR(at(lgamma, -0.5), std::log(2 * std::sqrt(pi)), 1e-14);
  EXPECT_NEAR(at(digamma, 1), -egamma, 1e-14);
  EXPECT_NEAR(at(digamma, -0.5), 2 - egamma - (2 * ln2), 1e-14);
  EXPECT_EQ(at(digamma, 0), -infinity);
  EXPECT_THAT(polygamma(1, tensor({1.0, -0.5}, DType::float64)),
              HasValues({pi * pi / 6, (pi * pi / 2) + 4}));
  EXPECT_THAT([] { return polygamma(-1, ones({1})); }, Fails<ValueError>("'n' is -1"));
}

TEST(Logarithms, HoldAtTheEdgesOfTheirRange) {
  EXPECT_THAT(
      logaddexp(tensor({1000.0, -infinity, infinity}), tensor({1000.0, -infinity, infinity})),
      HasValues({1000 + ln2, -infinity, infinity}));
  EXPECT_NEAR(logaddexp(tensor(0.0), tensor(-50.0)).item<double>() / std::exp(-50.0), 1, 1e-6);
  EXPECT_THAT(xlogy(tensor({0, 0, 3}), tensor({0.0, infinity, 2.0})),
              HasValues({0.0, 0.0, 3 * ln2}));
  EXPECT_THAT(logit(tensor({0.0, 0.5}), 0.2), HasValues({-2 * ln2, 0.0}));
  EXPECT_THAT(logcumsumexp(tensor({-infinity, -900.0, 900.0, 900.0, infinity}), 0),
              HasValues({-infinity, -900.0, 900.0, 900 + ln2, infinity}));
}

TEST(Shifts, LoseEveryBitForACountOutOfRange) {
  const Tensor counts = tensor({1, 8, 64, -1}, DType::int8);
  EXPECT_THAT(aten("__lshift__.Tensor", {tensor(65, DType::int8), counts}),
              HasValues({-126, 0, 0, 0}));
  EXPECT_THAT(aten("__rshift__.Tensor", {tensor(-7, DType::int8), counts}),
              HasValues({-4, -1, -1, -1}));
  EXPECT_THAT([] { return aten("__lshift__.Scalar", {ones({1}), 1}); },
              Fails<TypeError>("integer"));
}

TEST(RunningExtremes, TakeTheLastOfEqualElementsAndStayAtANan) {
  const Tensor x = tensor({2.0, 1.0, 2.0, missing, 9.0});
  EXPECT_THAT(std::get<1>(cummax(x, 0)), HasValues({0, 0, 2, 3, 3}));
  EXPECT_THAT(std::get<0>(cummin(tensor({{3, 1}, {2, 4}}), 0)), HasValues({{3, 1}, {2, 1}}));
}

TEST(Statistics, ChooseAndCountElements) {
  const Tensor x = tensor({{4.0, 1.0, 3.0, 2.0}, {5.0, missing, 7.0, 6.0}});
  EXPECT_THAT(std::get<1>(median(x, 1)), HasValues({3, 1}));
  EXPECT_THAT(aten("nanmedian", {x}), HasValues(4));
  EXPECT_THAT(aten("nanmean", {x, Dims{1}}), HasValues({2.5, 6.0}));
  EXPECT_THAT(std::get<0>(kthvalue(x, 3)), HasValues({3, 7}));
  EXPECT_THAT([&] { return kthvalue(x, 5); }, Fails<IndexError>("from 1 to 4"));
  EXPECT_THAT(isin(x[1], tensor({missing, 7.0})), HasValues({false, false, true, false}));
  EXPECT_THAT(aten("histc", {x, 2, 1, 5}), HasValues({2, 3}));
  EXPECT_THAT(bincount(tensor({2, 0, 2}), {}, 4), HasValues({1, 0, 2, 0}));
  EXPECT_THAT([] { return bincount(tensor({1, -1})); }, Fails<IndexError>("-1"));
}

TEST(Statistics, InterpolateQuantiles) {
  const Tensor x = tensor({{4.0, 0.0, 2.0}, {1.0, missing, 3.0}});
  EXPECT_THAT(aten("nanquantile", {x, tensor({0.25, 1.0}), 1}),
              HasValues({{1.0, 1.5}, {4.0, 3.0}}));
  EXPECT_THAT(aten("quantile.scalar", {x, 0.25, 1, false, "higher"}), HasValues({2.0, missing}));
  EXPECT_THAT([&] { return aten("quantile.scalar", {x, 2.0}); }, Fails<ValueError>("'q' holds 2"));
}

TEST(Counting, FindsDistinctAndNonzeroElements) {
  const Values found = get_op("aten::_unique2").call({tensor({7, 3, 7, 7}), true, true, true});
  EXPECT_THAT(found[0].as<Tensor>(), HasValues({3, 7}));
  EXPECT_THAT(found[1].as<Tensor>(), HasValues({1, 0, 1, 1}));
  EXPECT_THAT(found[2].as<Tensor>(), HasValues({1, 3}));
  EXPECT_THAT(aten("nonzero_static", {tensor({{0, 5}, {6, 0}}), 3}),
              HasValues({{0, 1}, {1, 0}, {-1, -1}}));
}

}  // namespace
}  // namespace strata
