#include <strata/kernels/indexing.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

Tensor norm_gradient(const Tensor& values, double p) {
  const Tensor x = clone(values).requires_grad_();
  return gradients(linalg_vector_norm(x, p), {x})[0];
}

TEST(VectorNorm, HasEveryOrder) {
  const Tensor x = tensor({{3.0, -4.0}, {0.0, 9.0}});
  EXPECT_THAT(linalg_vector_norm(x, 2, 1), HasValues({5, 9}));
  EXPECT_THAT(linalg_vector_norm(x, 1), HasValues(16));
  EXPECT_THAT(linalg_vector_norm(x, 0, 0, true), HasValues({{1, 2}}));
  EXPECT_THAT(linalg_vector_norm(x, 0.5, 0), HasValues({3, 25}));
  EXPECT_THAT(linalg_vector_norm(x, -1, 1), HasValues({12.0 / 7, 0.0}));
  EXPECT_THAT(linalg_vector_norm(x, infinity, 1), HasValues({4, 9}));
  EXPECT_THAT(linalg_vector_norm(x, -infinity, 1), HasValues({3, 0}));
  EXPECT_THAT(linalg_vector_norm(ones({0})), HasValues(0));
  EXPECT_THAT(linalg_vector_norm(full({4}, 3000, DType::float16)), HasValues(6000, exactly));
}

TEST(VectorNorm, HasAFiniteGradientAtZeros) {
  for (const double p : {-infinity, -1.0, 0.5, 1.0, 2.0, 3.0, infinity}) {
    EXPECT_THAT(norm_gradient(zeros({2}), p), HasValues({0, 0})) << p;
  }
  EXPECT_THAT(norm_gradient(tensor({0.0, 2.0, -2.0}), 0.5), HasValues({0, 2, -2}));
  EXPECT_THAT(norm_gradient(tensor({0.0, 2.0, -2.0}), -1), HasValues({0, 0, 0}));
}

TEST(VectorNorm, RejectsWhatHasNoNorm) {
  EXPECT_THAT([] { return linalg_vector_norm(ones({0}), -1); }, Fails<ShapeError>("'ord' is -1"));
  EXPECT_THAT([] { return linalg_vector_norm(arange(3)); }, Fails<TypeError>("'self' is int64"));
  EXPECT_THAT([] { return linalg_vector_norm(ones({2}), 2, {}, false, DType::float16); },
              Fails<TypeError>("'dtype' is float16"));
}

TEST(Cdist, MatchesTheNormOfTheDifferences) {
  on_each_instruction_set([] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const double p : {0.0, 0.5, 1.0, 2.0, 3.5, infinity}) {
        SCOPED_TRACE(fmt::format("order {} in {}", p, dtype));
        const Tensor a = randn({2, 1, 3, 5}, dtype).requires_grad_();
        const Tensor b = t(randn({5, 37}, dtype)).requires_grad_();
        const Tensor out = cdist(a, b, p);
        const Tensor expected = linalg_vector_norm(unsqueeze(a, -2) - b, p, -1);
        EXPECT_THAT(out, IsClose(expected));
        const Tensor grad = randn(out.sym_sizes(), dtype);
        const std::vector actual = gradients(out, {a, b}, grad);
        const std::vector wanted =
            p == 0 ? std::vector{zeros_like(a), zeros_like(b)} : gradients(expected, {a, b}, grad);
        EXPECT_THAT(actual[0], IsClose(wanted[0], Tolerance{1e-4, 1e-3}));
        EXPECT_THAT(actual[1], IsClose(wanted[1], Tolerance{1e-4, 1e-3}));
      }
    }
  });
}

TEST(Cdist, DoesNotDependOnTheNumberOfThreads) {
  const Tensor a = randn({101, 40}).requires_grad_();
  const auto both = [&] {
    const Tensor out = cdist(a, a);
    return cat({out, gradients(sum(out), {a})[0]}, 1);
  };
  EXPECT_THAT(with_threads(2, both), IsClose(with_threads(1, both), exactly));
}

TEST(Cdist, IsAccurateForCloseRowsAndFlatForEqualOnes) {
  const Tensor a = full({30, 2}, 1e6).requires_grad_();
  EXPECT_THAT(cdist(a, a + tensor({3.0, 4.0})), IsClose(full({30, 30}, 5.0), exactly));
  for (const double p : {0.5, 1.0, 2.0, 3.0, infinity}) {
    EXPECT_THAT(gradients(sum(cdist(a, detach(a), p)), {a})[0], IsClose(zeros({30, 2}))) << p;
    EXPECT_THAT(cdist(tensor({{quiet_nan, 1.0}}), zeros({1, 2}), p), HasValues({{quiet_nan}}));
  }
  EXPECT_THAT(cdist(ones({2, 0}), ones({1, 0})), HasValues({{0}, {0}}));
}

TEST(Pdist, ListsThePairsRowByRow) {
  for (const int64_t count : {0, 1, 2, 3, 300}) {
    std::vector<double> gaps;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = i + 1; j < count; ++j) {
        gaps.push_back(static_cast<double>((j * j) - (i * i)));
      }
    }
    const Tensor points = unsqueeze(square(arange(count, DType::float64)), 1);
    EXPECT_THAT(pdist(points), IsClose(from_doubles(gaps, {gaps.size()}, DType::float64), exactly));
  }
  for (const double p : {1.0, 1.5, 2.0, infinity}) {
    const Tensor points = tensor({{0.0, 1.0}, {2.0, -2.0}, {0.5, 5.0}});
    EXPECT_EQ(derivative_faults([p](const Tensor& x) { return pdist(x, p); }, points), "") << p;
  }
}

TEST(Cdist, RejectsArgumentsThatDoNotFit) {
  const Tensor x = ones({2, 3});
  EXPECT_THAT([&] { return cdist(x, ones({2, 4})); }, Fails<ShapeError>("rows of one length"));
  EXPECT_THAT([&] { return cdist(x, ones({3})); }, Fails<ShapeError>("at least 2 dimensions"));
  EXPECT_THAT([&] { return cdist(x, x, -1); }, Fails<ValueError>("'p' is -1"));
  EXPECT_THAT([&] { return pdist(ones({3})); }, Fails<ShapeError>("'self' has shape [3]"));
}

TEST(VarMean, GivesTheSpreadAndThenTheMean) {
  const Tensor x = tensor({{1.0, 5.0}, {2.0, 8.0}});
  const auto [variance, centre] = var_mean(x, 1);
  EXPECT_THAT(variance, HasValues({8, 18}));
  EXPECT_THAT(centre, HasValues({3, 5}));
  const auto [deviation, kept] = std_mean(x, 1, 0, true);
  EXPECT_THAT(deviation, HasValues({{2}, {3}}));
  EXPECT_THAT(kept, HasValues({{3}, {5}}));
}

}  // namespace
}  // namespace strata
