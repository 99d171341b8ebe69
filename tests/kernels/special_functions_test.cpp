#include <strata/kernels/low_level.h>
#include <strata/kernels/numbers.h>
#include <strata/kernels/polynomials.h>
#include <strata/kernels/special_functions.h>
#include <strata/runtime.h>

#include <cmath>
#include <numbers>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

Tensor precise(const NestedList& values) { return tensor(values, DType::float64); }

Tensor powers_of_ten(double first, double last) {
  return logspace(first, last, 101, 10, DType::float64);
}

double worst_relative_error(const Tensor& actual, const Tensor& expected) {
  return amax(abs((actual / expected) - 1)).item<double>();
}

Tensor slope_at(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  const Tensor leaf = detach(x).requires_grad_();
  return gradients({sum(f(leaf))}, {leaf})[0];
}

TEST(Bessel, WronskiansHoldOverTheWholeRange) {
  const Tensor x = powers_of_ten(-5, 5);
  for (const Tensor& t : {x, powers_of_ten(-250, 250)}) {
    EXPECT_LT(worst_relative_error((special_i0e(t) * special_scaled_modified_bessel_k1(t)) +
                                       (special_i1e(t) * special_scaled_modified_bessel_k0(t)),
                                   1 / t),
              1e-14);
    EXPECT_LT(worst_relative_error((special_bessel_j1(t) * special_bessel_y0(t)) -
                                       (special_bessel_j0(t) * special_bessel_y1(t)),
                                   2 / std::numbers::pi / t),
              1e-14);
  }
  EXPECT_NEAR(i0(precise(-1)).item<double>(), 1.2660658777520083, 1e-15);
  EXPECT_NEAR(special_modified_bessel_k1(precise(1)).item<double>(), 0.6019072301972346, 1e-15);
}

TEST(Bessel, EndsOfTheDomainAreAsInPyTorch) {
  const Tensor x = precise({0.0, -1.0, infinity});
  EXPECT_THAT(special_bessel_y0(x), HasValues({-infinity, quiet_nan, quiet_nan}));
  EXPECT_THAT(special_modified_bessel_k0(x), HasValues({infinity, quiet_nan, 0.0}));
  EXPECT_THAT(special_i1(precise({-800.0, infinity})), HasValues({-infinity, quiet_nan}));
}

TEST(Bessel, SlopesKeepTheirDigitsNearZeroAndFarFromIt) {
  EXPECT_THAT(slope_at(special_i1, precise({0.0, 1e-300})), HasValues({0.5, 0.5}));
  const Tensor far = precise({1e12, 1e100});
  for (const auto f : {special_i0e, special_i1e, special_scaled_modified_bessel_k0,
                       special_scaled_modified_bessel_k1}) {
    EXPECT_LT(worst_relative_error(slope_at(f, far), f(far) / far / -2), 1e-11);
    // On both sides of where the series takes over.
    const Tensor seam = slope_at(f, precise({100.0, 100 + 1e-12}));
    EXPECT_LT(worst_relative_error(seam[0], seam[1]), 1e-12);
  }
}

TEST(Airy, HasKnownValuesAndIsSmoothThroughZero) {
  EXPECT_LT(
      worst_relative_error(special_airy_ai(precise({-2.1699755949458774, -1e-300, 1.0})),
                           precise({0.11664781776096357, 0.3550280538878172, 0.13529241631288141})),
      1e-13);
  const Tensor seam = precise({1e-3 - 1e-18, 1e-3, -1e-3 + 1e-18, -1e-3}).view({2, 2}).t();
  for (const auto f : {special_airy_ai, low_level::airy_ai_slope}) {
    EXPECT_LT(worst_relative_error(f(seam[0]), f(seam[1])), 1e-14);
  }
}

TEST(NormalTails, QuantileUndoesTheDistributionFunction) {
  const Tensor p = powers_of_ten(-300, -0.1);
  EXPECT_LT(worst_relative_error(special_log_ndtr(special_ndtri(p)), log(p)), 1e-14);
  EXPECT_THAT(special_ndtri(tensor({0.0, 0.5, 1.0, 2.0})),
              HasValues({-infinity, 0.0, infinity, quiet_nan}));
  const Tensor far = powers_of_ten(9, 100);
  EXPECT_LT(worst_relative_error(special_erfcx(far), std::numbers::inv_sqrtpi / far), 1e-15);
  EXPECT_LT(worst_relative_error(slope_at(special_erfcx, far), -special_erfcx(far) / far), 1e-14);
  EXPECT_LT(worst_relative_error(slope_at(special_log_ndtr, -far), far), 1e-14);
}

TEST(IncompleteGamma, HasClosedFormsAndLimits) {
  const Tensor x = powers_of_ten(-20, 2.5);
  EXPECT_LT(worst_relative_error(igamma(precise(1), x), -expm1(-x)), 1e-14);
  EXPECT_LT(worst_relative_error(igammac(precise(0.5), x), erfc(sqrt(x))), 1e-12);
  const Tensor large = powers_of_ten(7, 14);
  EXPECT_LT(
      worst_relative_error(igamma(large, large), 0.5 + (rsqrt(2 * std::numbers::pi * large) / 3)),
      1e-11);
  EXPECT_THAT(igamma(tensor({0.0, 0.0, -1.0, infinity}), tensor({0.0, 1.0, 1.0, 1.0})),
              HasValues({quiet_nan, 1.0, quiet_nan, 0.0}));
  EXPECT_THAT(igamma(precise(0x1p-1074), precise(0x1p-1074)), HasValues(1));
  EXPECT_THAT([] { return igamma(tensor(1), tensor(2)); }, Fails<TypeError>("floating"));
}

TEST(IncompleteGamma, SlopeByTheShapeMatchesDifferences) {
  const Tensor a = precise({0.01, 0.5, 1.0, 3.0, 40.0, 9e4, 2e5, 1e8}).unsqueeze(1);
  const Tensor x = clamp_min(a + (sqrt(a) * precise({-1.5, -0.01, 0.0, 1.0, 3.0})), 0.01);
  const Tensor h = 1e-5 * minimum(a, sqrt(a));
  const Tensor differences = (igammac(a + h, x) - igammac(a - h, x)) / ((a + h) - (a - h));
  const Tensor slopes = slope_at([&](const Tensor& s) { return igammac(s, x); }, a.expand_as(x));
  EXPECT_LT(worst_relative_error(slopes, differences), 1e-6);
  const auto second = [&] {
    return grad(grad([](const Tensor& s) { return igamma(s, s); }))(a[1][0]);
  };
  EXPECT_THAT(second, Fails<ValueError>("only a first derivative"));
}

TEST(Zeta, HasKnownValuesAndSlopes) {
  const double basel = std::numbers::pi * std::numbers::pi / 6;
  EXPECT_LT(worst_relative_error(special_zeta(2, precise({1.0, 0.5, -0.5})),
                                 precise({basel, 3 * basel, (3 * basel) + 4})),
            1e-15);
  EXPECT_THAT(special_zeta(tensor({1.0, 0.5, 2.0, 2.5}), tensor({1.0, 1.0, -1.0, -0.5})),
              HasValues({infinity, quiet_nan, infinity, quiet_nan}));
  EXPECT_NEAR(
      slope_at([](const Tensor& s) { return special_zeta(s, 1); }, precise(2)).item<double>(),
      -0.9375482543158438, 1e-15);
  const auto zeta = [](const Tensor& s, const Tensor& q) { return special_zeta(s, q); };
  EXPECT_EQ(gradcheck(zeta, precise({1.2, 3.0, 9.0}), precise({50.0, 0.4, 1.5})).failure, "");
}

TEST(GammaRelatives, HaveKnownValuesInPlaceToo) {
  EXPECT_THAT(mvlgamma_(tensor({1.0}), 2), HasValues({std::log(std::numbers::pi)}));
  EXPECT_THAT(polygamma_(tensor({1.0}), 0), HasValues({-std::numbers::egamma}));
  EXPECT_THAT([] { return mvlgamma(ones({1}), 0); }, Fails<ValueError>("'p' is 0"));
}

TEST(Polynomials, HaveKnownValues) {
  const Tensor n = tensor({-1.0, 0.0, 1.0, 2.9});
  EXPECT_THAT(special_chebyshev_polynomial_t(3, n), HasValues({0, 1, 3, 17}));
  EXPECT_THAT(special_chebyshev_polynomial_u(3, n), HasValues({0, 1, 6, 35}));
  EXPECT_THAT(special_chebyshev_polynomial_v(3, n), HasValues({0, 1, 5, 29}));
  EXPECT_THAT(special_shifted_chebyshev_polynomial_w(2, n), HasValues({0, 1, 7, 41}));
  EXPECT_THAT(special_hermite_polynomial_h(3, n), HasValues({0, 1, 6, 34}));
  EXPECT_THAT(special_hermite_polynomial_he(3, n), HasValues({0, 1, 3, 8}));
  EXPECT_THAT(special_laguerre_polynomial_l(2, n), HasValues({0, 1, -1, -1}));
  EXPECT_THAT(special_legendre_polynomial_p(3, n), HasValues({0, 1, 3, 13}));
}

TEST(Polynomials, ADegreeThatWouldTakeHoursIsRefused) {
  EXPECT_THAT([] { return special_legendre_polynomial_p(full({100'000}, 0.5), 1e15); },
              Fails<ValueError>("'n' is over 1000000"));
}

TEST(Polynomials, HighDegreesAreExactAtTheEnds) {
  const Tensor ends = precise({-1, 1});
  EXPECT_THAT(special_chebyshev_polynomial_u(ends, 1e12), HasValues({1e12 + 1, 1e12 + 1}));
  EXPECT_THAT(special_chebyshev_polynomial_v(ends, 101), HasValues({-203, 1}));
  EXPECT_THAT(special_chebyshev_polynomial_t(ends.to(DType::bfloat16), 257), HasValues({-1, 1}));
  EXPECT_THAT(
      slope_at([](const Tensor& x) { return special_chebyshev_polynomial_t(x, 100); }, ends),
      HasValues({-10000, 10000}));
}

TEST(KaiserWindow, HasKnownValuesAndTakesALargeBeta) {
  EXPECT_THAT(kaiser_window(3, false, 1), HasValues({1 / 1.2660658778, 1.0, 1 / 1.2660658778}));
  EXPECT_THAT(kaiser_window(2, true, 1000), HasValues({0, 1}));
  EXPECT_THAT([] { return kaiser_window(-1); }, Fails<ValueError>("'window_length' is -1"));
}

TEST(Numbers, HaveFactorsAndBits) {
  EXPECT_THAT(gcd(tensor({-12, 0, 0}), tensor({18, -5, 0})), HasValues({6, 5, 0}));
  EXPECT_THAT(lcm(tensor({-4, 0}), tensor({6, 0})), HasValues({12, 0}));
  EXPECT_THAT([] { return gcd(tensor(1), tensor(1.0)); }, Fails<TypeError>("'other'"));
  const Tensor from = tensor({1.0, 1.0, 0.0, infinity}, DType::float16);
  EXPECT_THAT(
      nextafter(from, tensor({2, 0, -1, 0})),
      IsClose(tensor({1 + 0x1p-10, 1 - 0x1p-11, -0x1p-24, 65504.0}, DType::float16), exactly));
  const auto [mantissa, exponent] = frexp(tensor({12.0, 0.0, -0x1p-140, infinity}));
  EXPECT_THAT(mantissa, HasValues({0.75, 0.0, -0.5, infinity}));
  EXPECT_THAT(exponent, IsClose(tensor({4, 0, -139, 0}, DType::int32)));
  EXPECT_TRUE(is_nonzero(tensor({quiet_nan})));
  EXPECT_THAT([] { return is_nonzero(ones({2})); }, Fails<ShapeError>("one element"));
}

TEST(Numbers, DTypesPromoteThroughOperators) {
  EXPECT_EQ(result_type(ones({1}, DType::float16), precise(1)), DType::float16);
  EXPECT_EQ(result_type(2.5, ones({1}, DType::int8)), DType::float32);
  EXPECT_EQ(get_op("aten::promote_types").call({DType::uint8, DType::int8})[0].as<DType>(),
            DType::int16);
  EXPECT_FALSE(get_op("aten::can_cast").call({DType::float32, DType::int64})[0].as<bool>());
}

}  // namespace
}  // namespace strata
