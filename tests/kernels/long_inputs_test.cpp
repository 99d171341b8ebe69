// Counts, sums and positions beyond what the dtype of the elements can count.
#include <strata/strata.h>

#include <cmath>

#include "kernels/by_name.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using CountingFormula = std::function<Tensor(const Tensor&)>;

/// More than float16 can hold at all.
constexpr int64_t past_float16 = 70001;

std::vector<std::pair<std::string, CountingFormula>> formulas_that_count() {
  const Tensor first = zeros({past_float16}, DType::int64);
  const Tensor start = zeros({1}, DType::int64);
  const auto two_classes = [](const Tensor& x) { return stack({x, zeros_like(x)}, 1); };
  const auto one_slot = [](const Tensor& x) { return new_zeros(x, {1}); };
  return {
      {"mean", [](const Tensor& x) { return mean(x); }},
      {"nanmean", [](const Tensor& x) { return aten("nanmean", {x}); }},
      {"amax", [](const Tensor& x) { return amax(x); }},
      {"median", [](const Tensor& x) { return median(x); }},
      {"var", [](const Tensor& x) { return var(x); }},
      {"std", [](const Tensor& x) { return strata::std(x); }},
      {"norm", [](const Tensor& x) { return linalg_vector_norm(x); }},
      {"norm of infinite order", [](const Tensor& x) { return linalg_vector_norm(x, infinity); }},
      {"logsumexp", [](const Tensor& x) { return logsumexp(x, 0); }},
      {"mse_loss", [](const Tensor& x) { return mse_loss(x, zeros_like(x)); }},
      {"nll_loss", [=](const Tensor& x) { return nll_loss(two_classes(x), first); }},
      {"cross_entropy", [=](const Tensor& x) { return cross_entropy_loss(two_classes(x), first); }},
      {"smoothed cross_entropy",
       [=](const Tensor& x) {
         return cross_entropy_loss(two_classes(-x), first, {}, Reduction::mean, -100, 0.25);
       }},
      {"multi_margin_loss",
       [](const Tensor& x) {
         return aten("multi_margin_loss", {cat({new_zeros(x, {1}), x}), tensor(0)});
       }},
      {"cosine_embedding_loss",
       [](const Tensor& x) {
         return aten("cosine_embedding_loss",
                     {x, to(arange(past_float16) % 2, x.dtype()), tensor(1)});
       }},
      {"KLDivLoss",
       [](const Tensor& x) {
         return nn::KLDivLoss({.reduction = nn::KLReduction::batchmean})(x, ones_like(x));
       }},
      {"embedding_bag",
       [=](const Tensor& x) {
         return embedding_bag(unsqueeze(x, 1), arange(past_float16), start,
                              {.mode = BagMode::mean});
       }},
      {"scatter_reduce mean",
       [=](const Tensor& x) { return scatter_reduce(one_slot(x), 0, first, x, "mean"); }},
      {"scatter_reduce amax",
       [=](const Tensor& x) { return scatter_reduce(one_slot(x), 0, first, x, "amax"); }},
      {"avg_pool1d",
       [](const Tensor& x) { return avg_pool1d(x.view({1, past_float16}), {past_float16}); }},
  };
}

TEST(LongInputs, HalfTypesCountPastTheirOwnRange) {
  const Tensor elements = to((arange(past_float16) % 3) + 2, DType::float64);
  for (const auto& [name, formula] : formulas_that_count()) {
    const auto value_and_slope = [&f = formula, &elements](DType dtype) {
      const Tensor x = to_copy(elements, dtype).requires_grad_();
      const Tensor y = f(x);
      // So large that an even share of it is a normal number.
      const Tensor slope = gradients(y, {x}, full_like(y, 8192))[0];
      return std::pair(to(detach(y), DType::float64), to(slope, DType::float64));
    };
    const auto [value, slope] = value_and_slope(DType::float64);
    for (const auto& [dtype, epsilon] :
         {std::pair{DType::float16, 0x1p-10}, {DType::bfloat16, 0x1p-7}}) {
      SCOPED_TRACE(fmt::format("{} in {}", name, dtype));
      const auto [narrow_value, narrow_slope] = value_and_slope(dtype);
      EXPECT_THAT(narrow_value, IsClose(value, Tolerance{epsilon, 0}));
      EXPECT_THAT(narrow_slope, IsClose(slope, Tolerance{2 * epsilon, 1e-5}));
    }
  }
}

/// A count that float32 rounds, as it does the one before.
constexpr int64_t past_float32 = (1 << 24) + 3;

TEST(LongInputs, SumsOfFloatsDoNotStall) {
  constexpr Tolerance few_roundings{.relative = 1e-5};
  const Tensor x = full({past_float32}, 0.3);
  EXPECT_THAT(avg_pool1d(x.view({1, past_float32}), {past_float32}),
              HasValues({{0.3}}, few_roundings));
  // Along a row and down columns, with a first element that makes the other powers inexact.
  x[0].fill_(1.3);
  for (const Tensor& scores : {x, narrow(x, 0, 0, 1 << 20).view({-1, 2})}) {
    const double total = 1 + (static_cast<double>(scores.size(0) - 1) * std::exp(-1));
    EXPECT_THAT(flatten(softmax(scores, 0))[0], HasValues(1 / total, few_roundings));
  }
}

TEST(LongInputs, QuantileCountsItsRanksExactly) {
  const Tensor x = zeros({past_float32 + 1});
  x[past_float32 - 1].fill_(1);
  x[past_float32].fill_(2);
  EXPECT_THAT(aten("quantile.scalar", {x, (past_float32 - 0.75) / past_float32}), HasValues(1.25));
}

TEST(LongInputs, ResizingFindsEveryPixel) {
  const Tensor line =
      to(arange(past_float32, DType::int32) % 8, DType::float32).view({1, 1, past_float32});
  const auto last = [](const Tensor& x) { return flatten(x)[-1]; };
  // Pixel 4 of 5 starts at 13421775.2, and has its centre at 15099496.6.
  EXPECT_THAT(last(upsample_nearest1d(line, Shape{5})), HasValues(7));
  EXPECT_THAT(last(upsample_linear1d(line, Shape{5}, false)), HasValues(0.6));
  // Pixel 16777217 is one that float32 has no name for.
  const Tensor image = narrow(line, 2, 0, past_float32 - 1).view({1, 1, 1, -1});
  EXPECT_THAT(last(grid_sampler_2d(image, ones({1, 1, 1, 2}), Interpolation::bilinear,
                                   GridPadding::zeros, true)),
              HasValues(1));
}

}  // namespace
}  // namespace strata
