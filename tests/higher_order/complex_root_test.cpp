#include <gmock/gmock.h>
#include <strata/runtime.h>
#include <strata/testing/matchers.h>

#include <complex>

namespace strata {
namespace {

/// Holds the derivatives of the root of `forward(x) - z` to those of its formula, `inverse(z)`.
template <class Forward, class Inverse>
void expect_root_like_formula(const Forward& forward, const Inverse& inverse) {
  const auto root = [&](const Tensor& z) {
    return custom_root([&](const Tensor& x) { return forward(x) - z; }, zeros_like(z),
                       [&](const auto& /*f*/, const Tensor& /*guess*/) { return inverse(z); });
  };
  const Tensor z = randn({3}, DType::complex128, Generator(1));
  const Tensor direction = randn({3}, DType::complex128, Generator(2));
  const auto slope_of = [&](const auto& f) {
    return grad([&](const Tensor& at) { return sum(imag(square(f(at)) * direction)); });
  };
  EXPECT_THAT(jvp(root, z, direction).second, IsClose(jvp(inverse, z, direction).second));
  EXPECT_THAT(slope_of(root)(z), IsClose(slope_of(inverse)(z)));
  EXPECT_THAT(jvp(slope_of(root), z, direction).second,
              IsClose(jvp(slope_of(inverse), z, direction).second));
}

TEST(ComplexRoots, OfAHolomorphicFunctionHaveItsDerivatives) {
  expect_root_like_formula([](const Tensor& x) { return x * x; },
                           [](const Tensor& z) { return sqrt(z); });
  const Tensor matrix = randn({3, 3}, DType::complex128, Generator(3));
  expect_root_like_formula([&](const Tensor& x) { return mv(matrix, x); },
                           [&](const Tensor& z) { return linalg_solve(matrix, z); });
}

TEST(ComplexRoots, KeepTheConjugationsOfAnyOther) {
  constexpr std::complex turn(1.0, 2.0);
  expect_root_like_formula([&](const Tensor& x) { return conj(x) * turn; },
                           [&](const Tensor& z) { return conj(z / turn); });
  expect_root_like_formula([](const Tensor& x) { return x + real(x); },
                           [](const Tensor& z) { return z - (real(z) / 2); });
}

}  // namespace
}  // namespace strata
