#include <strata/autograd/transforms.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/reductions.h>

#include <numbers>

#include "kernels/whole_range.h"

namespace strata {
namespace {

using enum DType;

TEST(Activations, MatchTheirFormulasOverTheWholeRange) {
  const auto gate = [](long double v) { return std::clamp(v + 3, 0.0L, 6.0L) / 6; };
  for (const DType dtype : {float32, float64}) {
    const Tensor x = whole_range(dtype);
    const auto is_each = [&](const auto& f) { return IsClose(each_of(x, f), a_few_ulp(dtype)); };
    on_each_instruction_set([&] {
      EXPECT_THAT(relu6(x), is_each([](long double v) { return std::clamp(v, 0.0L, 6.0L); }));
      EXPECT_THAT(leaky_relu(x, 0.25), is_each([](long double v) { return v > 0 ? v : v / 4; }));
      EXPECT_THAT(hardsigmoid(x), is_each(gate));
      EXPECT_THAT(hardswish(x), is_each([&](long double v) { return v * gate(v); }));
      EXPECT_THAT(elu(x, 3, 0.5, 2),
                  is_each([](long double v) { return v > 0 ? v / 2 : 1.5 * expm1l(2 * v); }));
      EXPECT_THAT(softplus(x, 2, 500),
                  is_each([](long double v) { return v > 250 ? v : log1pl(expl(2 * v)) / 2; }));
    });
  }
}

TEST(Activations, ParametersKeepTheirPrecisionBesideHalfTypes) {
  // As bfloat16, each of these parameters would be 1.
  EXPECT_THAT(elu(tensor({-100}, bfloat16), 1.003, 1.003), HasValues({-1 - 0x1p-7}, exactly));
}

TEST(Activations, AreFlatAtTheirOuterKinks) {
  const auto slopes = [](Tensor (*f)(const Tensor&), const Tensor& at) {
    return grad([&](const Tensor& x) { return sum(f(x)); })(at);
  };
  EXPECT_THAT(slopes(relu6, tensor({0.0, 1.0, 6.0})), HasValues({0, 1, 0}));
  EXPECT_THAT(slopes(hardsigmoid, tensor({-3.0, 0.0, 3.0})), HasValues({0.0, 1.0 / 6, 0.0}));
  EXPECT_THAT(slopes(hardswish, tensor({-3.0, 0.0, 3.0})), HasValues({0.0, 0.5, 1.0}));
}

TEST(Hardtanh, KeepsAnIntegerDType) {
  EXPECT_THAT(hardtanh(tensor({-3, 5}), -1.5, 2.5), IsClose(tensor({-1, 2})));
  EXPECT_THAT([] { return hardtanh(ones({2}, uint8)); }, Fails<ValueError>("'min_val' is -1"));
}

TEST(Glu, GatesTheFirstHalfByTheSecond) {
  EXPECT_THAT(glu(tensor({{4.0, 6.0, 0.0, infinity}})), HasValues({{2, 6}}));
  EXPECT_THAT([] { return glu(ones({2, 3})); }, Fails<ShapeError>("even size along dim -1"));
  EXPECT_THAT([] { return glu(ones({})); }, Fails<ShapeError>("shape []"));
  EXPECT_THAT([] { return glu(ones({2}, int64)); }, Fails<TypeError>("'self' is int64"));
}

TEST(L1Loss, IsSmoothedBelowBeta) {
  const Tensor x = tensor({0.0, 1.0, -3.0, infinity});
  const Tensor target = zeros({});
  EXPECT_THAT(l1_loss(slice(x, 0, 0, 3), target, Reduction::sum), HasValues(4));
  EXPECT_THAT(smooth_l1_loss(x, target, Reduction::none, 2), HasValues({0.0, 0.25, 2.0, infinity}));
  EXPECT_THAT(smooth_l1_loss(x, target, Reduction::none, 0), IsClose(abs(x)));
  EXPECT_THAT(smooth_l1_loss(x, target, Reduction::none, 1e-300), IsClose(abs(x)));
  const auto loss = [&](const Tensor& v) { return smooth_l1_loss(v, target, Reduction::sum, 2); };
  EXPECT_THAT(grad(loss)(x), HasValues({0.0, 0.5, -1.0, 1.0}));
  EXPECT_EQ(derivative_faults(loss, tensor({0.0, 1.0, -3.0}, float64)), "");
  EXPECT_THAT([&] { return smooth_l1_loss(x, x, Reduction::sum, -1); },
              Fails<ValueError>("'beta' is -1"));
}

TEST(BinaryCrossEntropy, NeitherOverflowsNorHasAKinkAtZero) {
  const Tensor logits = tensor({0.0, 1000.0, -1000.0, 1000.0});
  const Tensor target = tensor({1.0, 0.0, 1.0, 1.0});
  EXPECT_THAT(
      binary_cross_entropy_with_logits(logits, target, tensor(2.0), tensor(3.0), Reduction::none),
      HasValues({6 * std::numbers::ln2, 2000.0, 6000.0, 0.0}));
  const auto loss = [](const Tensor& x, const Tensor& y) {
    return binary_cross_entropy_with_logits(x, y, {}, tensor(3.0, float64));
  };
  EXPECT_EQ(derivative_faults(loss, tensor({0.0, 2.0}, float64), tensor({0.3, 1.0}, float64)), "");
  EXPECT_THAT([&] { return binary_cross_entropy_with_logits(logits, target, ones({2, 4})); },
              Fails<ShapeError>("'weight' has shape [2, 4]"));
}

}  // namespace
}  // namespace strata
