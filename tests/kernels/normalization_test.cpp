#include <strata/kernels/normalization.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/fake.h>
#include <strata/modes/functionalize.h>
#include <strata/modes/trace.h>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

Tensor standardize(const Tensor& x) { return batch_norm(x, {}, {}, {}, {}, true); }

TEST(BatchNorm, TrainingUsesTheBatchAndMovesTheRunningStatistics) {
  const Tensor running_mean = zeros({2});
  const Tensor running_var = ones({2});
  const Tensor x = tensor({{1.0, 10.0}, {3.0, 2.0}}).requires_grad_();
  EXPECT_THAT(batch_norm(x, tensor({2.0, 3.0}), tensor({0.0, 1.0}), running_mean, running_var, true,
                         0.5, 0),
              HasValues({{-2, 4}, {2, -2}}));
  EXPECT_THAT(running_mean, HasValues({1, 3}));
  EXPECT_THAT(running_var, HasValues({1.5, 16.5}));
  EXPECT_FALSE(running_mean.requires_grad() || running_var.requires_grad());
}

TEST(BatchNorm, InferenceAndEmptyBatchesLeaveTheRunningStatistics) {
  const Tensor running_mean = tensor({1.0, 2.0});
  const Tensor running_var = tensor({3.0, 15.0});
  EXPECT_THAT(batch_norm(tensor({{5.0, 6.0}}), {}, {}, running_mean, running_var, false, 0.1, 1),
              HasValues({{2, 1}}));
  EXPECT_EQ(batch_norm(ones({0, 2}), {}, {}, running_mean, running_var, true).sizes(),
            (Dims{0, 2}));
  EXPECT_THAT(running_mean, HasValues({1, 2}));
  EXPECT_THAT(running_var, HasValues({3, 15}));
}

TEST(BatchNorm, StaysAccurateBesideALargeMeanInAnyLayout) {
  const Tensor values = randn({40, 3, 500}) + 1e5;
  const Tensor wide = to(values, DType::float64);
  const Tensor expected =
      (wide - mean(wide, {0, 2}, true)) * rsqrt(var(wide, {0, 2}, 0, true) + 1e-5);
  for (const Tensor& x : in_several_layouts(values)) {
    const Tensor y = standardize(x);
    EXPECT_THAT(y, IsClose(to(expected, DType::float32)));
    EXPECT_TRUE(identical(standardize(FakeMode().from_real(x)).spec(), y.spec()));
  }
}

TEST(BatchNorm, RoundsHalfTypesOnce) {
  const Tensor x = to(randn({300, 2}) * 400, DType::float16);
  EXPECT_THAT(batch_norm(x, ones({2}), zeros({2}, x.dtype()), {}, {}, true),
              IsClose(to(standardize(to(x, DType::float32)), x.dtype()), exactly));
}

TEST(BatchNorm, RejectsArgumentsThatDoNotFitBeforeWriting) {
  const Tensor x = ones({4, 2});
  const Tensor running = zeros({2});
  EXPECT_THAT([] { return standardize(ones({3})); }, Fails<ShapeError>("channel dimension"));
  EXPECT_THAT([&] { return standardize(x > 0); }, Fails<TypeError>("'input' is bool"));
  EXPECT_THAT([&] { return batch_norm(x, {}, {}, {}, {}, false); },
              Fails<ValueError>("needs 'running_mean'"));
  EXPECT_THAT([&] { return batch_norm(x, {}, {}, running, {}, true); },
              Fails<ValueError>("'running_var' is undefined"));
  EXPECT_THAT([&] { return batch_norm(x, {}, {}, running, ones({3}), true); },
              Fails<ShapeError>("'running_var' has shape [3]"));
  EXPECT_THAT(
      [&] { return batch_norm(x, ones({2}, DType::float64), {}, running, ones({2}), true); },
      Fails<TypeError>("'weight' has dtype float64"));
  EXPECT_THAT(running, HasValues({0, 0}));
}

TEST(BatchNorm, HasFirstAndSecondDerivatives) {
  const auto training = [](const std::vector<Tensor>& a) {
    return batch_norm(a[0], a[1], a[2], {}, {}, true);
  };
  const auto inference = [](const std::vector<Tensor>& a) {
    return batch_norm(a[0], a[1], a[2], a[3], a[4], false);
  };
  const std::vector all = {randn({3, 2, 2}), randn({2}), randn({2}), randn({2}), rand({2}) + 1};
  const std::vector learned(all.begin(), all.begin() + 3);
  EXPECT_EQ(gradcheck({.second_order = true}, training, learned).failure, "");
  EXPECT_EQ(gradcheck({.second_order = true}, inference, all).failure, "");
  EXPECT_EQ(derivative_faults(standardize, randn({4, 2})), "");
}

TEST(BatchNorm, UpdatesTheRunningStatisticsWhenTracedForAnyBatchSize) {
  const auto step = [](const Tensor& x, const Tensor& running_mean, const Tensor& running_var) {
    return batch_norm(x, {}, {}, running_mean, running_var, true, 1.0);
  };
  const auto graph =
      trace({.symbolic = true}, functionalize(step), randn({4, 3, 2}), zeros({3}), ones({3}));
  const Tensor x = randn({7, 5, 6});
  const Tensor running_mean = zeros({5});
  const Tensor running_var = ones({5});
  EXPECT_THAT(graph(x, running_mean, running_var), IsClose(standardize(x)));
  EXPECT_THAT(running_mean, IsClose(mean(x, {0, 2})));
  EXPECT_THAT(running_var, IsClose(var(x, {0, 2})));
}

}  // namespace
}  // namespace strata
