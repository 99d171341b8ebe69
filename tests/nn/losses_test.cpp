#include <strata/nn/losses.h>

#include "nn/waves.h"

namespace strata::nn {
namespace {

TEST(Losses, MatchPyTorch) {
  const Tensor x = wave({4, 3}) * 3;
  const Tensor y = wave({4, 3}, 1);
  const Tensor labels = tensor({0, 2, 1, 2});
  const Tensor w = tensor({1, 2, 3}, DType::float64);
  EXPECT_THAT(MSELoss()(x, y), HasDigest(1.48991358));
  EXPECT_THAT(L1Loss({.reduction = Reduction::sum})(x, y), HasDigest(9.05935042));
  EXPECT_THAT(SmoothL1Loss({.beta = 2})(x, y), HasDigest(0.364076241));
  EXPECT_THAT(HuberLoss({.reduction = Reduction::none, .delta = 2})(x, y), HasDigest(3.08359012));
  EXPECT_THAT(CrossEntropyLoss({.weight = w, .ignore_index = 1, .label_smoothing = 0.1})(x, labels),
              HasDigest(1.04804647));
  EXPECT_THAT(NLLLoss({.weight = w, .ignore_index = 0})(x, labels), HasDigest(0.00948367359));
  EXPECT_THAT(BCELoss({.weight = w})(sigmoid(x), abs(y)), HasDigest(0.917830519));
  EXPECT_THAT(BCEWithLogitsLoss({.pos_weight = w})(x, abs(y)), HasDigest(0.727130199));
  EXPECT_THAT(KLDivLoss({.reduction = KLReduction::batchmean})(x, clamp_min(y, 0)),
              HasDigest(-1.04567134));
  EXPECT_THAT(KLDivLoss({.log_target = true})(x, y), HasDigest(-0.331895046));
  EXPECT_EQ(layout(CrossEntropyLoss({.weight = w})), "weight[3]");
}

TEST(BCELoss, StaysFiniteAtCertaintyAndRejectsScores) {
  const BCELoss loss({.reduction = Reduction::none});
  const Tensor p = tensor({0.0, 1.0, 0.0}).requires_grad_();
  const Tensor losses = loss(p, tensor({0.0, 1.0, 1.0}));
  EXPECT_THAT(losses, HasValues({0, 0, 100}));
  losses.sum().backward();
  EXPECT_THAT(isfinite(p.grad()).sum(), HasValues(3));
  EXPECT_THAT([&] { return loss(tensor({2.0}), ones({1})); },
              Fails<ValueError>("binary_cross_entropy", "between 0 and 1"));
  EXPECT_THAT([&] { return loss(ones({2, 1}), ones({2})); }, Fails<ShapeError>("[2, 1]"));
}

TEST(Losses, GiveTheBitsOfTheirOperators) {
  for (const DType dtype : {DType::float16, DType::float32}) {
    const Tensor p = tensor({1e-7, 0.3, 0.999}, dtype);
    const Tensor q = tensor({0.0, 0.7, 1.0}, dtype);
    const auto is = [](const Tensor& x) { return IsClose(x, Tolerance{}); };
    constexpr Reduction none = Reduction::none;
    EXPECT_THAT(BCELoss({.reduction = none})(p, q), is(binary_cross_entropy(p, q, {}, none)));
    EXPECT_THAT(KLDivLoss({.reduction = KLReduction::none})(p, q), is(kl_div(p, q, none)));
    EXPECT_THAT(HuberLoss({.reduction = none, .delta = 1e6})(p, q),
                is(huber_loss(p, q, none, 1e6)));
  }
  EXPECT_THAT(BCELoss()(tensor({1e-8}), tensor({false})),
              HasValues(1e-8, Tolerance{.relative = 1e-6}));
}

}  // namespace
}  // namespace strata::nn
