// Exact values where a plain formula overflows or cancels, in float64 too, which the sweep trusts.
#include <strata/strata.h>

#include <cmath>
#include <numbers>

#include "kernels/by_name.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

/// Matches a tensor whose elements are each within a few roundings of these, however small.
MATCHER_P(HasDigitsOf, expected, "") {
  const Tensor wanted = from_doubles(expected, {std::ssize(expected)}, DType::float64);
  const Tolerance relative{.relative = arg.dtype() == DType::float64 ? 1e-13 : 1e-5};
  return ::testing::ExplainMatchResult(IsClose(wanted, relative),
                                       to(flatten(detach(arg)), DType::float64), result_listener);
}

auto HasDigits(const std::vector<double>& expected) { return HasDigitsOf(expected); }

Tensor variable(const std::vector<double>& values, DType dtype) {
  return from_doubles(values, {std::ssize(values)}, dtype).requires_grad_();
}

Tensor slope_of(const Tensor& y, const Tensor& x) {
  return gradients(sum(y), {x}, {}, {.create_graph = true})[0];
}

const std::vector<std::pair<DType, double>> extreme_sizes = {
    {DType::float32, 1e20},  {DType::float32, 1e-25},  {DType::float32, 5e37},
    {DType::float64, 1e200}, {DType::float64, 1e-200}, {DType::float64, 3e307}};

TEST(Range, LengthsAndSpreadsHoldWhereTheirSquaresDoNot) {
  for (const auto& [dtype, size] : extreme_sizes) {
    SCOPED_TRACE(size);
    const Tensor x = variable({3 * size, -4 * size}, dtype);
    const Tensor length = linalg_vector_norm(x);
    EXPECT_THAT(length, HasDigits({5 * size}));
    EXPECT_THAT(slope_of(length, x), HasDigits({0.6, -0.8}));
    EXPECT_THAT(linalg_vector_norm(x, 3), HasDigits({std::cbrt(91) * size}));
    EXPECT_THAT(linalg_vector_norm(x, -2), HasDigits({2.4 * size}));
    EXPECT_THAT(cdist(x.view({1, 2}), zeros({1, 2}, dtype)), HasDigits({5 * size}));
    const Tensor spread = strata::std(x, {}, 0);
    EXPECT_THAT(spread, HasDigits({3.5 * size}));
    EXPECT_THAT(slope_of(spread, x), HasDigits({0.5, -0.5}));
    EXPECT_THAT(slope_of(var(x, {}, 0), x), HasDigits({3.5 * size, -3.5 * size}));
    EXPECT_THAT(layer_norm(x, {2}, {}, {}, 0), HasDigits({1, -1}));
    EXPECT_THAT(batch_norm(x.view({2, 1}), {}, {}, {}, {}, true, 0.1, 0), HasDigits({1, -1}));
  }
}

TEST(Range, OneExtremeRowLeavesTheOthersAlone) {
  const Tensor x = tensor({{3e30, 4e30}, {3.0, 4.0}, {0.0, 0.0}, {3e-30, 4e-30}});
  EXPECT_THAT(linalg_vector_norm(x, 2, 1), HasDigits({5e30, 5, 0, 5e-30}));
  EXPECT_THAT(strata::std(x, 1, 0), HasDigits({5e29, 0.5, 0, 5e-31}));
  EXPECT_THAT(linalg_vector_norm(tensor({1e3, 1e3}), 200), HasDigits({1e3 * std::pow(2, 0.005)}));
}

TEST(Range, AMeanNeedsNoRoomForItsSum) {
  EXPECT_THAT(mean(full({3}, 3e38)), HasDigits({3e38}));
  EXPECT_THAT(mean(full({5000, 4}, 1e37), 0), HasDigits({1e37, 1e37, 1e37, 1e37}));
  EXPECT_THAT(var(repeat(tensor({1e17, -1e17}), {5000}), {}, 0), HasDigits({1e34}));
  EXPECT_THAT(linspace(-1e308, 1e308, 3, DType::float64), HasDigits({-1e308, 0, 1e308}));
}

TEST(Range, SlopesOfAnglesAndQuotientsHoldFarFromOne) {
  for (const auto& [dtype, size] : {std::pair{DType::float32, 1e25}, {DType::float64, 1e200}}) {
    const Tensor x = variable({size}, dtype);
    EXPECT_THAT(slope_of(asinh(x), x), HasDigits({1 / size}));
    EXPECT_THAT(slope_of(acosh(x), x), HasDigits({1 / size}));
    EXPECT_THAT(slope_of(atan2(x, detach(x)), x), HasDigits({0.5 / size}));
    EXPECT_THAT(slope_of(reciprocal(x) * size, x), HasDigits({-1 / size}));
    EXPECT_THAT(slope_of(ones_like(x) / x * size, x), HasDigits({-1 / size}));
    EXPECT_THAT(slope_of(gelu(x, "tanh"), x), HasDigits({1}));
  }
  const Tensor factors = variable({1e30, 1e30, 1e-30, 1e-30}, DType::float32);
  EXPECT_THAT(slope_of(prod(factors), factors), HasDigits({1e-30, 1e-30, 1e30, 1e30}));
}

TEST(Range, SincHasItsSlopeAndCurvatureNearZero) {
  constexpr double curvature = -std::numbers::pi * std::numbers::pi / 3;
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor x = variable({0, 1e-20, -1e-9}, dtype);
    const Tensor slope = slope_of(aten("sinc", {x}), x);
    EXPECT_THAT(slope, HasDigits({0, curvature * 1e-20, curvature * -1e-9}));
    EXPECT_THAT(slope_of(slope, x), HasDigits({curvature, curvature, curvature}));
    // On both sides of where the series ends, and at whole numbers that no product with pi keeps.
    for (const double at : {0.249, 0.251}) {
      const Tensor y = variable({at}, dtype);
      const double value = std::sin(std::numbers::pi * at) / (std::numbers::pi * at);
      EXPECT_THAT(aten("sinc", {y}), HasDigits({value}));
      EXPECT_THAT(slope_of(aten("sinc", {y}), y),
                  HasDigits({(std::cos(std::numbers::pi * at) - value) / at}));
    }
    EXPECT_THAT(aten("sinc", {variable({2, 3e38}, dtype)}), HasDigits({0, 0}));
  }
}

TEST(Range, ConfidentPredictionsKeepTheirLosses) {
  const double tail = std::exp(-40);
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor logits = variable({-40, 40}, dtype);
    const Tensor binary =
        binary_cross_entropy_with_logits(logits, tensor({0, 1}, dtype), {}, {}, Reduction::none);
    EXPECT_THAT(binary, HasDigits({tail, tail}));
    EXPECT_THAT(slope_of(binary, logits), HasDigits({tail, -tail}));
    const Tensor scores = variable({10, 50, 10}, dtype);
    const Tensor loss = cross_entropy_loss(scores, tensor(1));
    EXPECT_THAT(loss, HasDigits({2 * tail}));
    EXPECT_THAT(slope_of(loss, scores), HasDigits({tail, -2 * tail, tail}));
  }
}

TEST(Range, SmoothingTakesScoresThatAreMaskedWithHugeNumbers) {
  const Tensor scores = tensor({{0.0, -3e38, -3e38}, {0.0, -3e38, -3e38}});
  EXPECT_THAT(cross_entropy_loss(scores, tensor({0, 0}), {}, Reduction::mean, -100, 0.1),
              HasDigits({2e37}));
}

TEST(Range, TheSlopeOfBinaryCrossEntropyIsCapped) {
  const Tensor p = variable({0, 1e-42, 1e-13, 1e-6}, DType::float32);
  const Tensor losses = binary_cross_entropy(p, ones({4}), {}, Reduction::none);
  EXPECT_THAT(losses[2], HasDigits({13 * std::numbers::ln10}));
  const Tensor slope = slope_of(losses, p);
  EXPECT_THAT(slope, HasDigits({-1e12, -1e12, -1e12, -1e6}));
  EXPECT_THAT(slope_of(slope, p), HasDigits({0, 0, 0, 1e12}));
}

TEST(Range, QuantilesAndHistogramsSpanTheWholeRange) {
  const Tensor ends = tensor({-3e38, 3e38});
  EXPECT_THAT(aten("quantile.scalar", {ends, 0.75}), HasDigits({1.5e38}));
  EXPECT_THAT(aten("quantile.scalar", {tensor({1.0, infinity}), 1.0}), HasValues(infinity));
  EXPECT_THAT(aten("quantile.scalar", {arange(11.0), 0.7, Value(), false, "lower"}), HasValues(7));
  EXPECT_THAT(aten("histc", {tensor({-3e38, 1e37, 3e38}), 4}), HasValues({1, 0, 1, 1}));
  EXPECT_THAT(aten("histc", {full({3}, 1e10), 4}), HasValues({0, 0, 3, 0}));
  EXPECT_THAT(aten("histc", {tensor({1e300, 2e300}, DType::float64), 2}), HasValues({1, 1}));
}

}  // namespace
}  // namespace strata
