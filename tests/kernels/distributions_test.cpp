#include <strata/kernels/distributions.h>
#include <strata/kernels/special_functions.h>
#include <strata/runtime.h>

#include <cmath>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

constexpr int64_t draw_count = 20000;
/// Kolmogorov's statistic exceeds this once in about 100,000 tries.
const double kolmogorov_bound = 2.5 / std::sqrt(draw_count);

Tensor repeated(double parameter) { return full({draw_count}, parameter, DType::float64); }

/// The greatest gap between the share of `draws` that are at most `points`, and `expected`.
double greatest_gap(const Tensor& draws, const Tensor& points, const Tensor& expected) {
  const Tensor counts = searchsorted(msort(draws), points, {.right = true});
  return amax(abs((counts.to(DType::float64) / draw_count) - expected)).item<double>();
}

/// Whole numbers within three deviations of the mean.
Tensor counts_around(double mean, double variance) {
  return floor(clamp_min(mean + (std::sqrt(variance) * linspace(-3, 3, 41, DType::float64)), 0));
}

TEST(GammaDraws, FollowTheirDistributionForTinyAndHugeShapes) {
  const Generator generator(1);
  for (const double shape : {1e-3, 0.3, 1.0, 2.5, 100.0, 1e12, 1e24}) {
    const Tensor draws = standard_gamma(repeated(shape), generator);
    const Tensor points = draws.narrow(0, 0, 200);
    const Tensor expected = igamma(tensor(shape, DType::float64), points);
    EXPECT_LT(greatest_gap(draws, points, expected), kolmogorov_bound) << shape;
  }
  EXPECT_GT(standard_gamma(tensor(1e-30)).item<double>(), 0);
}

TEST(GammaDraws, GradientsGiveThoseOfExpectations) {
  const Generator generator(1);
  for (const double shape : {0.5, 4.0, 1e7}) {
    const Tensor a = repeated(shape).requires_grad_();
    sum(log(standard_gamma(a, generator))).backward();
    EXPECT_NEAR((mean(a.grad()) / polygamma(1, a[0])).item<double>(), 1, 0.03) << shape;
  }
}

TEST(PoissonDraws, FollowTheirDistributionForTinyAndHugeRates) {
  const Generator generator(1);
  for (const double rate : {0.02, 3.0, 23.9, 24.0, 60.5, 1e4, 1e15}) {
    const Tensor points = counts_around(rate, rate);
    EXPECT_LT(greatest_gap(poisson(repeated(rate), generator), points,
                           igammac(points + 1, tensor(rate, DType::float64))),
              kolmogorov_bound)
        << rate;
  }
  EXPECT_THAT(poisson(tensor({0.0, 1e300, infinity}, DType::float64)),
              HasValues({0.0, 1e300, infinity}));
  EXPECT_THAT([] { return poisson(tensor(-1.0)); }, Fails<ValueError>("'self' holds -1"));
}

TEST(BinomialDraws, FollowTheirDistribution) {
  const Generator generator(1);
  for (const auto& [n, p] : {std::pair{1.0, 0.3}, {20.0, 0.9}, {60.0, 0.5}, {2000.0, 0.2}}) {
    const Tensor k = arange(n + 1, DType::float64);
    const Tensor ways = lgamma(k[-1] + 1) - lgamma(k + 1) - lgamma(n - k + 1);
    const Tensor masses = exp(ways + (k * std::log(p)) + ((n - k) * std::log1p(-p)));
    EXPECT_LT(greatest_gap(binomial(repeated(n), repeated(p), generator), k, cumsum(masses, 0)),
              kolmogorov_bound)
        << n;
  }
  const Tensor points = counts_around(100, 100);
  EXPECT_LT(greatest_gap(binomial(repeated(1e20), repeated(1e-18), generator), points,
                         igammac(points + 1, tensor(100.0))),
            kolmogorov_bound);
  EXPECT_THAT(binomial(tensor(500.0), tensor({0.0, 1.0})), HasValues({0, 500}));
  EXPECT_THAT([] { return binomial(tensor(5.0), tensor(quiet_nan)); }, Fails<ValueError>("'prob'"));
}

TEST(DirichletDraws, HaveTheirMeansEvenWhereGammaDrawsUnderflow) {
  const Generator generator(1);
  for (const double scale : {1e-20, 1.0, 1e6}) {
    const Tensor draws =
        sample_dirichlet(expand(tensor({1.0, 3.0}) * scale, {draw_count, 2}), generator);
    EXPECT_THAT(sum(draws, 1), IsClose(ones({draw_count})));
    EXPECT_NEAR(mean(draws, 0)[0].item<double>(), 0.25, 0.015) << scale;
  }
  const Tensor a = expand(tensor({1.0, 3.0}), {draw_count, 2}).clone().requires_grad_();
  mean(sample_dirichlet(a, generator), 0)[0].backward();
  EXPECT_THAT(sum(a.grad(), 0),
              IsClose(tensor({3.0 / 16, -1.0 / 16}), Tolerance{.relative = 0.03}));
}

TEST(SeededDraws, DoNotDependOnThreadsAndObeyTheRandomnessOfVmap) {
  for (const auto draw : {standard_gamma, poisson, sample_dirichlet}) {
    const Tensor parameters = full({2, 5000}, 40.0);
    const auto seeded = [&] { return draw(parameters, Generator(3)); };
    EXPECT_THAT(with_threads(3, seeded), IsClose(with_threads(1, seeded), exactly));

    const auto f = [&](const Tensor& x) { return draw(x, std::nullopt); };
    const Tensor same = vmap(f, {.randomness = Randomness::same})(parameters);
    EXPECT_TRUE(equal(same[0], same[1]));
    const Tensor different = vmap(f, {.randomness = Randomness::different})(parameters);
    EXPECT_FALSE(equal(different[0], different[1]));
    EXPECT_THROW((void)vmap(f)(parameters), Error);
  }
}

}  // namespace
}  // namespace strata
