// Derivatives where eigenvalues or singular values are equal, and where vectors have a phase.
#include <functional>
#include <limits>

#include "matrices.h"

namespace strata {
namespace {

using SpectralLoss = std::function<Tensor(const Tensor&)>;

/// Symmetric, with these eigenvalues but for rounding.
Tensor with_spectrum(const Tensor& values) {
  const Tensor q = std::get<0>(linalg_qr(randn({values.size(0), values.size(0)}, values.dtype())));
  const Tensor a = matmul(q * values, mT(q));
  return (a + mT(a)) / 2;
}

bool has_nan(const Tensor& x) { return any(isnan(x)).item<bool>(); }

TEST(LinalgTies, MakeSecondDerivativesOfValuesNan) {
  manual_seed(1);
  const std::vector<SpectralLoss> losses = {
      [](const Tensor& a) { return sum(square(linalg_eigvalsh(a))); },
      [](const Tensor& a) { return sum(log(linalg_svdvals(a))); },
      [](const Tensor& a) { return sum(square(abs(linalg_eigvals(a)))); }};
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Tensor& a : {eye(3, dtype) + 1, with_spectrum(tensor({1, 1, 2}, dtype))}) {
      for (const SpectralLoss& loss : losses) {
        EXPECT_FALSE(has_nan(grad(loss)(a)));
        const SpectralLoss forward = hessian(loss);
        EXPECT_TRUE(has_nan(forward(a)));
        EXPECT_TRUE(has_nan(compile(forward)(a)));
        EXPECT_TRUE(has_nan(jacrev(grad(loss))(a)));
        EXPECT_FALSE(has_nan(forward(with_spectrum(tensor({1.0, 1.01, 2.0}, dtype)))));
      }
    }
  }
}

TEST(LinalgTies, SpareLossesThatDoNotDependOnTheirVectors) {
  manual_seed(1);
  const Tensor a = with_spectrum(tensor({0, 0, 2}, DType::float64));
  const Tensor weights = with_spectrum(tensor({1, 2, 3}, DType::float64));
  const SpectralLoss of_last = [&](const Tensor& x) {
    const Tensor v = std::get<1>(linalg_eigh(x)).select(1, 2);
    return sum(outer(v, v) * weights);
  };
  const Tensor slope = (of_last(a + (1e-6 * weights)) - of_last(a - (1e-6 * weights))) / 2e-6;
  const auto is_slope = IsClose(slope, Tolerance{.relative = 1e-6, .absolute = 1e-8});
  EXPECT_THAT(sum(grad(of_last)(a) * weights), is_slope);
  EXPECT_THAT(jvp(of_last, a, weights).second, is_slope);

  const SpectralLoss rebuilt = [&](const Tensor& x) {
    const auto [u, s, vh] = linalg_svd(x);
    return sum(matmul(u * s, vh) * weights);
  };
  EXPECT_THAT(grad(rebuilt)(a), IsClose(weights));
}

TEST(LinalgTies, SpareTheDeterminantOfARegularMatrix) {
  const SpectralLoss volume = [](const Tensor& a) { return linalg_det(a); };
  const SpectralLoss second = hessian(volume);
  const Tensor identity = eye(3, DType::float64);
  for (const Tensor& a : {identity, identity + 1}) {
    EXPECT_THAT(sum(abs(jacfwd(second)(a))), IsClose(tensor(36.0, DType::float64)));
  }
  EXPECT_THAT(sum(abs(second(identity * 1e-120))) * 1e120, IsClose(tensor(12.0, DType::float64)));
  EXPECT_TRUE(all(isnan(second(identity * std::numeric_limits<double>::quiet_NaN()))).item<bool>());
}

TEST(LinalgTies, LeaveASingularDeterminantItsThirdDerivativeOrNan) {
  manual_seed(1);
  const Tensor a = with_spectrum(tensor({0, 1, 2}, DType::float64));
  const auto third = [](const SpectralLoss& f, const Tensor& at) -> Tensor {
    const SpectralLoss second = hessian(f);
    return jacfwd(second)(at);
  };
  const SpectralLoss total = [](const Tensor& x) { return sum(linalg_det(x)); };
  EXPECT_THAT(sum(abs(third(total, stack({a, eye(3, a.dtype())})))),
              IsClose(tensor(72.0, a.dtype())));
  EXPECT_TRUE(has_nan(third(total, ones_like(a))));
  EXPECT_TRUE(has_nan(third([](const Tensor& x) { return real(linalg_det(complex(x, x))); }, a)));
}

TEST(LinalgPhases, AreNoticedAtAnyScale) {
  manual_seed(1);
  const std::vector<SpectralLoss> vectors = {
      [](const Tensor& a) { return std::get<1>(linalg_eigh(a)); },
      [](const Tensor& a) { return std::get<1>(linalg_eig(a)); },
      [](const Tensor& a) { return std::get<0>(linalg_svd(a)); }};
  for (const DType dtype : {DType::complex64, DType::complex128}) {
    const Tensor a = definite_from(random_matrices({64, 64}, dtype));
    for (const SpectralLoss& f : vectors) {
      for (const double scale : {1e-20, 1.0, 1e20}) {
        const auto depends = [&](const Tensor& x) { return scale * mean(square(real(f(x)))); };
        EXPECT_THAT([&] { return grad(depends)(a); }, Fails<ValueError>("depends on that phase"));
        EXPECT_FALSE(has_nan(grad([&](const Tensor& x) { return scale * mean(abs(f(x))); })(a)));
      }
    }
  }
}

TEST(LinalgPhases, OfTangentsAreAsDocumented) {
  manual_seed(1);
  const Tensor a = definite_from(random_matrices({3, 3}, DType::complex128));
  const Tensor b = random_matrices({3, 3}, DType::complex128);
  const auto is_zero = IsClose(zeros({3}, DType::float64));
  const auto turns = [&](const SpectralLoss& f, const Tensor& at, const Tensor& direction) {
    const auto [v, dv] = jvp(f, at, direction);
    return imag(diagonal(linalg_solve(v, dv)));
  };
  EXPECT_THAT(turns([](const Tensor& x) { return std::get<1>(linalg_eigh(x)); }, a, b + mH(b)),
              is_zero);
  EXPECT_THAT(turns([](const Tensor& x) { return std::get<1>(linalg_eig(x)); }, b, a), is_zero);
  EXPECT_THAT(turns([](const Tensor& x) { return std::get<0>(linalg_svd(x)); }, b, a) +
                  turns([](const Tensor& x) { return mH(std::get<2>(linalg_svd(x))); }, b, a),
              is_zero);
}

TEST(LeastSquares, HasAHessianWithEachDriver) {
  manual_seed(1);
  const Tensor a = randn({4, 2}, DType::float64);
  const auto with_driver = [&](const char* driver) -> Tensor {
    return hessian(
        [=](const Tensor& x) { return sum(std::get<0>(linalg_lstsq(x, cos(x), {}, driver))); })(a);
  };
  EXPECT_THAT(with_driver("gelsd"), IsClose(with_driver("gelsy")));
}

}  // namespace
}  // namespace strata
