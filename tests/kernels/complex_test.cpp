#include <strata/autograd/autograd.h>
#include <strata/autograd/transforms.h>
#include <strata/core/promotion.h>
#include <strata/kernels/bitwise.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/convolution.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/special.h>
#include <strata/modes/jacobians.h>

#include <complex>
#include <numbers>

#include "numeric_helpers.h"
#include "support.h"

namespace strata {
namespace {

using namespace std::complex_literals;
using Number = std::complex<double>;

Tensor complex_numbers(const Shape& shape, DType dtype = DType::complex128) {
  return randn(shape, dtype, Generator(static_cast<uint64_t>(numel(shape).guard())));
}

Tensor of_numbers(const std::vector<Number>& numbers) { return tensor(numbers); }

TEST(ComplexDTypes, KeepThePrecisionOfTheFloatsThatTheyMeet) {
  EXPECT_EQ(promote_types(DType::complex64, DType::float64), DType::complex128);
  EXPECT_EQ(promote_types(DType::complex64, DType::int64), DType::complex64);
  EXPECT_EQ((ones({2}) * 1i).dtype(), DType::complex64);
  EXPECT_EQ((ones({2}, DType::float64) * 1i).dtype(), DType::complex128);
  EXPECT_EQ((ones({2}) * ones({}, DType::complex128)).dtype(), DType::complex64);
  EXPECT_EQ((ones({2}, DType::complex64) * ones({}, DType::float64)).dtype(), DType::complex64);
  EXPECT_EQ(tensor({1.0, 2.0i}).dtype(), DType::complex64);
  EXPECT_EQ(of_numbers({1i}).dtype(), DType::complex128);
}

TEST(ComplexNumbers, PrintBothParts) {
  EXPECT_EQ(to_string(Scalar(1.5 - 2i)), "1.5-2j");
  EXPECT_EQ(fmt::format("{:.2f}", Scalar(1.0 + 0.125i)), "1.00+0.12j");
  EXPECT_EQ(to_string(tensor({1.0 + 2i, -3.0 - 4i})), "tensor([ 1.+2.j, -3.-4.j], complex64[2])");
}

TEST(ComplexNumbers, NeverLoseAPartUnasked) {
  const Tensor z = tensor({1.0 + 2i});
  EXPECT_THAT([&] { return z.item<double>(); }, Fails<TypeError>("imaginary part"));
  EXPECT_THAT([&] { return z.to_vector<float>(); }, Fails<TypeError>("imaginary parts"));
  EXPECT_THROW(ones({1}).add_(z), TypeError);
  EXPECT_THROW((void)add(ones({1}), ones({1}), 1i), ValueError);
  EXPECT_THROW(ones({1}).fill_(1i), ValueError);
  EXPECT_THROW((void)masked_fill(ones({1}), tensor({true}), z[0]), TypeError);
  EXPECT_THAT(z.to(DType::float32), HasValues({1.0}));
  EXPECT_TRUE(tensor({1i}).to(DType::boolean).item<bool>());
}

TEST(ComplexNumbers, HaveNoOrder) {
  const Tensor z = complex_numbers({3});
  EXPECT_THAT([&] { return z < z; }, Fails<TypeError>("'self'", "complex128", "real"));
  EXPECT_THAT([&] { return z.max(); }, Fails<TypeError>("must be real"));
  EXPECT_THAT([&] { return sort(z); }, Fails<TypeError>("must be real"));
  EXPECT_THROW((void)floor(z), TypeError);
  EXPECT_THROW((void)div(z, z, "floor"), TypeError);
  EXPECT_THROW((void)(ones({1}) < 1i), TypeError);
}

TEST(ComplexLoops, AgreeWithTheStandardLibraryAtEveryLengthAndLayout) {
  for (const DType dtype : {DType::complex64, DType::complex128}) {
    for (const int64_t length : {1, 7, 16, 33, 2500}) {
      const Tensor a = complex_numbers({2, length}, dtype);
      const Tensor b = flip(a, {0, 1}) + 0.25;
      const auto expected = [&](Number (*formula)(Number, Number)) {
        std::vector<Number> results = a.to_vector<Number>();
        std::ranges::transform(results, b.to_vector<Number>(), results.begin(), formula);
        return of_numbers(results).view(a.sym_sizes()).to(dtype);
      };
      for (const Tensor& x : in_several_layouts(a)) {
        EXPECT_THAT(x * b, IsClose(expected([](Number p, Number q) { return p * q; })));
        EXPECT_THAT(x / b, IsClose(expected([](Number p, Number q) { return p / q; })));
        EXPECT_THAT(sub(x, b, 2i),
                    IsClose(expected([](Number p, Number q) { return p - (2i * q); })));
        EXPECT_THAT(1i - x, IsClose(expected([](Number p, Number) { return 1i - p; })));
        EXPECT_THAT(exp(x), IsClose(expected([](Number p, Number) { return std::exp(p); })));
        EXPECT_THAT(abs(x),
                    IsClose(real(expected([](Number p, Number) { return Number(std::abs(p)); }))));
      }
    }
  }
}

TEST(ComplexLoops, TellNumbersApartByTheirImaginaryParts) {
  const Tensor z = tensor({1.0 + 0i});
  EXPECT_THAT(z * (1.0 + 2i), IsClose(tensor({1.0 + 2i})));
  EXPECT_THAT(z * (1.0 + 3i), IsClose(tensor({1.0 + 3i})));
}

TEST(ComplexLoops, StayInRange) {
  const Tensor z = tensor({3e30 + 4e30i, 3e-30 + 4e-30i});
  EXPECT_THAT(abs(z) / tensor({5e30, 5e-30}), HasValues({1.0, 1.0}));
  EXPECT_THAT(z / z, IsClose(ones_like(z)));
  EXPECT_THAT(abs(of_numbers({{infinity, quiet_nan}})), HasValues({infinity}));
  EXPECT_THAT(of_numbers({{infinity, 1}}) + 1i, IsClose(of_numbers({{infinity, 2}})));
  EXPECT_THAT(log1p(of_numbers({1e-20 + 1e-20i})) * 1e20, IsClose(of_numbers({1.0 + 1i})));
  EXPECT_THAT(expm1(of_numbers({1e-20 + 1e-20i})) * 1e20, IsClose(of_numbers({1.0 + 1i})));
}

TEST(ComplexLoops, AreExactWhereAlgebraIs) {
  EXPECT_TRUE(equal(pow(tensor({1i}), 2), tensor({-1.0 + 0i})));
  const Tensor z = complex_numbers({100}, DType::complex64);
  EXPECT_TRUE(all(isreal(z * conj(z))).item<bool>());
}

TEST(ComplexProducts, AreMadeOfFourRealOnes) {
  for (const auto& [m, k, n] : {std::array{1, 70, 90}, {65, 33, 1}, {37, 41, 43}, {3, 0, 2}}) {
    const Tensor a = complex_numbers({2, m, k});
    const Tensor b = complex_numbers({2, k, n});
    const Tensor expected = complex(bmm(real(a), real(b)) - bmm(imag(a), imag(b)),
                                    bmm(real(a), imag(b)) + bmm(imag(a), real(b)));
    EXPECT_THAT(bmm(a.mT().contiguous().mT(), b), IsClose(expected));
    EXPECT_THAT(addmm(expected[1], a[0], b[0], 1i, 2.0 - 1i),
                IsClose((expected[1] * 1i) + (expected[0] * (2.0 - 1i))));
  }
}

TEST(ComplexProducts, ConvolveWithoutConjugating) {
  const Tensor x = tensor({{{1.0 + 1i, 2i, 3.0 + 0i}}});
  EXPECT_THAT(conv1d(x, tensor({{{1i, 1.0 + 0i}}}), tensor({10i})),
              IsClose(tensor({{{-1.0 + 13i, 1.0 + 10i}}})));
}

TEST(ComplexReductions, TreatBothParts) {
  const Tensor z = complex_numbers({37, 130});
  for (const int64_t dim : {0, 1}) {
    EXPECT_THAT(sum(z, dim), IsClose(complex(sum(real(z), dim), sum(imag(z), dim))));
    EXPECT_THAT(var(z, dim), IsClose(var(real(z), dim) + var(imag(z), dim)));
    EXPECT_THAT(linalg_vector_norm(z, 2, dim), IsClose(sqrt(real(sum(z * conj(z), dim)))));
    EXPECT_THAT(prod(exp(z / 10), dim), IsClose(exp(sum(z / 10, dim))));
  }
}

TEST(ComplexReductions, CarryThePhaseOfARunningLogarithm) {
  const Tensor z = complex_numbers({50}) * 5;
  const Tensor running = logcumsumexp(z, 0);
  Tensor total = z[0];
  for (int64_t i = 1; i < z.size(0); ++i) {
    total = logaddexp(total, z[i]);
    EXPECT_THAT(running[i], IsClose(total)) << i;
  }
}

TEST(ComplexDraws, HaveAVarianceOfOne) {
  const Tensor z = complex_numbers({100000});
  EXPECT_NEAR(var(z).item<double>(), 1, 0.02);
  EXPECT_NEAR(var(imag(z)).item<double>(), 0.5, 0.02);
}

TEST(ComplexGradients, PointUphill) {
  const Tensor z = tensor({1.0 + 2i});
  EXPECT_THAT(grad([](const Tensor& x) { return sum(square(abs(x))); })(z), IsClose(2 * z));
  EXPECT_THAT(grad([](const Tensor& x) { return sum(imag(x * x)); })(z), IsClose(2i * conj(z)));
  const Tensor x = tensor({0.5}).requires_grad_();
  real(exp(x * 1i)).backward();
  EXPECT_THAT(x.grad(), HasValues({-std::sin(0.5)}));
}

TEST(ComplexGradients, NeedARealLoss) {
  const Tensor z = tensor(1i).requires_grad_();
  EXPECT_THAT([&] { (z * z).backward(); }, Fails<AutogradError>("real() or abs()"));
  EXPECT_THAT([&] { return grad([](const Tensor& x) { return x * x; })(z); },
              Fails<ShapeError>("real"));
  EXPECT_THAT([&] { return jacfwd([](const Tensor& x) { return conj(x); })(z); },
              Fails<TypeError>("view_as_real"));
}

TEST(ComplexDerivatives, AreRefusedForRealTensors) {
  const auto twice = [](const Tensor& x) { return x * 2; };
  const Tensor x = ones({1}).requires_grad_();
  EXPECT_THROW((void)jvp(twice, x, tensor({1i})), TypeError);
  EXPECT_THROW((void)vjp(twice, x).second(tensor({1i})), TypeError);
  EXPECT_THROW(twice(x).backward(tensor({1i})), AutogradError);
}

TEST(ComplexDropout, DropsBothPartsTogether) {
  const Tensor dropped = dropout(full({100}, 1.0 + 2i), 0.5);
  EXPECT_TRUE(all((dropped == 0) | (dropped == 2.0 + 4i)).item<bool>());
  EXPECT_TRUE(any(dropped == 0).item<bool>());
}

TEST(ComplexTangents, AreNotConjugated) {
  const Tensor z = tensor({1.0 + 2i});
  const Tensor tangent = tensor({3.0 - 1i});
  EXPECT_THAT(jvp([](const Tensor& x) { return sin(x); }, z, tangent).second,
              IsClose(cos(z) * tangent));
  EXPECT_THAT(jvp([](const Tensor& x) { return x * 2i; }, z, tangent).second,
              IsClose(tangent * 2i));
  EXPECT_THAT(jvp([](const Tensor& x) { return abs(x); }, z, tangent).second,
              HasValues({1 / std::sqrt(5.0)}));
}

TEST(DTypeViews, ShowTheSameBytes) {
  const Tensor x = tensor({{1.0, -2.0}});
  EXPECT_THAT(x.view(DType::int32), IsClose(tensor({{0x3F800000, -0x40000000}}, DType::int32)));
  EXPECT_THAT(x.view(DType::complex64), IsClose(tensor({{1.0 - 2i}})));
  EXPECT_EQ(x.view(DType::uint8).sizes(), Dims({1, 8}));
  x.view(DType::int32)[0][0].zero_();
  imag(view_as_complex(x)).fill_(5);
  EXPECT_THAT(x, IsClose(tensor({{0.0, 5.0}})));
  EXPECT_FALSE(x.requires_grad_().view(DType::float16).requires_grad());
}

TEST(DTypeViews, NeedWholeAlignedElements) {
  const Tensor x = zeros({6});
  EXPECT_THROW((void)x.slice(0, 0, 3).view(DType::float64), ShapeError);
  EXPECT_THROW((void)x.slice(0, 1, 5).view(DType::float64), ShapeError);
  EXPECT_THROW((void)x.slice(0, 0, 4, 2).view(DType::int16), ShapeError);
  EXPECT_THAT([&] { return view_as_complex(x.view({2, 3})); }, Fails<ShapeError>("must be 2"));
  EXPECT_THAT([&] { return imag(x); }, Fails<TypeError>("must be complex"));
}

}  // namespace
}  // namespace strata
