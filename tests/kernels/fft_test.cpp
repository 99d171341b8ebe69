#include <strata/kernels/complex.h>
#include <strata/kernels/fft.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/autocast.h>

#include <cmath>
#include <complex>
#include <numbers>
#include <thread>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using Complex128 = std::complex<double>;

/// Whole numbers, so that float32 holds the same signal.
Tensor complex_signal(const Shape& shape) {
  const auto part = [&] { return to(randint(-1000, 1001, shape), DType::float64); };
  return complex(part(), part());
}

/// Every `step`th frequency of the vector `x`, by the definition, in long double.
Tensor direct_dft(const Tensor& x, int64_t step = 1) {
  const int64_t n = x.size(0);
  std::vector<std::complex<long double>> roots;
  roots.reserve(n);
  for (int64_t k = 0; k < n; ++k) {
    roots.push_back(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / n));
  }
  const Tensor source = contiguous(to(x, DType::complex128));
  const auto* const from = source.data<Complex128>();
  const Tensor result = empty({(n + step - 1) / step}, DType::complex128);
  for (int64_t k = 0; k < n; k += step) {
    long double re = 0;
    long double im = 0;
    for (int64_t j = 0; j < n; ++j) {
      const std::complex<long double>& root = roots[j * k % n];
      re += (from[j].real() * root.real()) - (from[j].imag() * root.imag());
      im += (from[j].real() * root.imag()) + (from[j].imag() * root.real());
    }
    result.data<Complex128>()[k / step] = {static_cast<double>(re), static_cast<double>(im)};
  }
  return result;
}

/// The root mean square of the error over that of `expected`, in units of the dtype's epsilon.
double epsilons_off(const Tensor& actual, const Tensor& expected) {
  const auto size = [](const Tensor& x) { return sqrt(mean(square(abs(x)))).item<double>(); };
  const bool is_double = to_real(actual.dtype()) == DType::float64;
  return size(to(actual, expected.dtype()) - expected) / size(expected) /
         (is_double ? 0x1p-52 : 0x1p-23);
}

/// One row is split among the lanes of a vector. Of 19, each has a lane, and some are left over.
void expect_accurate(int64_t n, std::initializer_list<int64_t> row_counts, int64_t step = 1) {
  SCOPED_TRACE(n);
  const Tensor z = complex_signal({n});
  const Tensor spectrum = direct_dft(z, step);
  const Tensor whole = direct_dft(real(z), step);
  const Tensor half = narrow(whole, 0, 0, (n / 2 / step) + 1);
  const auto sampled = [&](const Tensor& x) { return slice(x, -1, 0, std::nullopt, step); };
  const double allowed = 1 + (std::log2(n) / 4);
  on_each_instruction_set([&] {
    for (const DType dtype : {DType::complex64, DType::complex128}) {
      for (const int64_t rows : row_counts) {
        SCOPED_TRACE(fmt::format("{} rows of {}", rows, dtype));
        const Tensor x = contiguous(expand(to(z, dtype), {rows, n}));
        const Tensor forward = fft_fft(x);
        const Tensor real_forward = fft_rfft(contiguous(real(x)));
        EXPECT_LT(epsilons_off(sampled(forward), spectrum), allowed);
        EXPECT_LT(epsilons_off(sampled(real_forward), half), allowed);
        EXPECT_LT(epsilons_off(fft_ifft(forward), z), 2 * allowed);
        EXPECT_LT(epsilons_off(fft_irfft(real_forward, n), real(z)), 2 * allowed);
      }
    }
  });
}

TEST(Fft, AgreesWithTheDefinitionAtEveryShortLength) {
  manual_seed(1);
  for (int64_t n = 1; n <= 300; ++n) {
    expect_accurate(n, {1, 19});
  }
}

TEST(Fft, AgreesWithTheDefinitionAtLongLengths) {
  manual_seed(2);
  for (const int64_t n : {400, 401, 1023, 1024, 2048, 4098, 4099, 67 * 67}) {
    expect_accurate(n, {1, 19}, 37);
  }
  for (const int64_t n : {1 << 16, 59049, 65537, 2 * 30011, 2 * 3 * 5 * 7 * 11 * 13}) {
    expect_accurate(n, {1}, 1999);
  }
}

TEST(Fft, GivesEachLineItsOwnTransformInAnyLayout) {
  manual_seed(3);
  for (const Shape& shape : {Shape{18, 35, 2}, Shape{3, 142, 5}, Shape{1, 520, 2}}) {
    const Tensor z = complex_signal(shape);
    for (int64_t dim = 0; dim < 3; ++dim) {
      const int64_t n = z.size(dim);
      const Tensor matrix = fft_fft(eye(n, DType::float64));
      const auto expected = [&](const Tensor& x) {
        return movedim(matmul(movedim(to(x, z.dtype()), dim, -1), matrix), -1, dim);
      };
      const Tensor spectra = expected(z);
      const Tensor half = narrow(expected(real(z)), dim, 0, (n / 2) + 1);
      on_each_instruction_set([&] {
        for (const Tensor& x : in_several_layouts(to(z, DType::complex64))) {
          EXPECT_LT(epsilons_off(fft_fft(x, {}, dim), spectra), 4);
        }
        for (const Tensor& x : in_several_layouts(to(real(z), DType::float32))) {
          EXPECT_LT(epsilons_off(fft_rfft(x, {}, dim), half), 4);
          EXPECT_LT(epsilons_off(fft_fft(x, {}, dim), expected(x)), 4);
        }
        for (const Tensor& x : in_several_layouts(to(half, DType::complex64))) {
          EXPECT_LT(epsilons_off(fft_irfft(x, n, dim), real(z)), 4);
        }
      });
    }
  }
}

TEST(Fft, ReadsExpandedAndOverlappingLines) {
  EXPECT_THAT(real(fft_rfft(expand(tensor(2.0), {4}))), HasValues({8, 0, 0}));
  const Tensor signal = small_integers({80});
  for (const int64_t length : {20, 21}) {
    for (const int64_t hop : {1, 2, 3}) {
      const Tensor frames = unfold(signal, 0, length, hop);
      EXPECT_THAT(fft_rfft(frames), IsClose(fft_rfft(contiguous(frames)), exactly));
    }
  }
}

TEST(Fft, InSeveralDimensionsIsOneAlongEach) {
  const Tensor x = randn({5, 6, 7}, DType::float64);
  EXPECT_THAT(fft_fftn(x), IsClose(fft_fft(fft_fft(fft_fft(x), {}, 1), {}, 0)));
  EXPECT_THAT(fft_rfftn(x, {4, 9}, {2, 0}), IsClose(fft_fft(fft_rfft(x, 9, 0), 4, 2)));
  EXPECT_THAT(fft_ifftn(fft_fftn(x)), IsClose(to(x, DType::complex128)));
  for (const std::string_view norm : {"backward", "forward", "ortho"}) {
    EXPECT_THAT(fft_irfft2(fft_rfft2(x, {}, {2, 0}, norm), {7, 5}, {2, 0}, norm), IsClose(x));
    EXPECT_THAT(fft_hfftn(fft_ihfftn(x, {}, {}, norm), {-1, 6, 7}, {}, norm), IsClose(x));
  }
}

TEST(Fft, HasKnownValues) {
  const Tensor x = tensor({1, 2, 3, 4});
  EXPECT_THAT(view_as_real(fft_fft(x)), HasValues({{10, 0}, {-2, 2}, {-2, 0}, {-2, -2}}));
  EXPECT_THAT(view_as_real(fft_ihfft(x)), HasValues({{2.5, 0.0}, {-0.5, -0.5}, {-0.5, 0.0}}));
  EXPECT_THAT(real(fft_rfft(x, 2, 0, "forward")), HasValues({1.5, -0.5}));
  EXPECT_THAT(fft_fftfreq(5, 0.1), HasValues({0, 2, 4, -4, -2}));
  EXPECT_THAT(fft_rfftfreq(4), HasValues({0.0, 0.25, 0.5}));
  EXPECT_THAT(fft_fftshift(arange(5)), HasValues({3, 4, 0, 1, 2}));
  EXPECT_THAT(fft_ifftshift(arange(5)), HasValues({2, 3, 4, 0, 1}));
}

TEST(Fft, OfNothingIsEmptyOrZero) {
  EXPECT_EQ(fft_rfft(zeros({0, 6})).sizes(), Dims({0, 4}));
  EXPECT_THAT(fft_irfft(zeros({1, 0}), 3), HasValues({{0, 0, 0}}));
  EXPECT_THAT(real(fft_fftn(tensor(3))), HasValues(3));
  EXPECT_EQ(fft_fftfreq(0).numel(), 0);
}

TEST(Irfft, IgnoresTheImaginaryPartsThatARealSignalCannotHave) {
  for (const int64_t n : {1, 2, 7, 8, 71, 142, 1000, 1001, 1009, 2018}) {
    for (const int64_t rows : {1, 17}) {
      const Tensor half = fft_rfft(randn({rows, n}));
      const Tensor expected = fft_irfft(half, n);
      const Tensor first = select(imag(half), 1, 0);
      const Tensor last = select(imag(half), 1, n % 2 == 0 ? n / 2 : 0);
      EXPECT_THAT(abs(first) + abs(last), IsClose(zeros({rows}), exactly)) << n;
      fill_(first, quiet_nan);
      fill_(last, infinity);
      EXPECT_THAT(fft_irfft(half, n), IsClose(expected, exactly)) << n;
    }
  }
}

TEST(Fft, KeepsANanInItsOwnRow) {
  for (const int64_t n : {15, 16, 71}) {
    const Tensor x = randn({20, n});
    const Tensor expected = fft_rfft(x);
    fill_(x[0][1], quiet_nan);
    const Tensor spectra = fft_rfft(x);
    EXPECT_TRUE(all(isnan(real(spectra[0]))).item<bool>());
    EXPECT_THAT(slice(spectra, 0, 1), IsClose(slice(expected, 0, 1), exactly));
  }
}

TEST(Fft, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Shape& shape : {Shape{70, 60}, Shape{1, 3000}, Shape{1, 2018}, Shape{5, 4099}}) {
    const Tensor x = randn(shape);
    const auto round_trip = [&] { return fft_irfft(fft_rfft(x), shape[1]); };
    const Tensor expected = with_threads(1, round_trip);
    const ForceThreads threads(3);
    EXPECT_THAT(round_trip(), IsClose(expected, exactly));
  }
}

TEST(Fft, MakesPlansOnSeveralThreadsAtOnce) {
  const Tensor x = randn({700}, DType::float64);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      for (int64_t n = 600; n < 640; ++n) {
        EXPECT_THAT(fft_irfft(fft_rfft(x, n), n), IsClose(narrow(x, 0, 0, n)));
      }
    });
  }
}

TEST(Fft, MakesAgainThePlansThatItsCacheHasDropped) {
  const Tensor x = randn({64}, DType::float64);
  const Tensor before = fft_fft(x);
  // Their tables take more than the cache holds.
  for (const int64_t n : {3 << 19, 25 << 16, 27 << 16}) {
    const Tensor spectrum = fft_fft(to(x, DType::complex128), n);
    EXPECT_THAT(slice(spectrum, 0, 0, std::nullopt, n / 64), IsClose(before));
  }
  EXPECT_THAT(fft_fft(x), IsClose(before, exactly));
}

TEST(Fft, HasFirstAndSecondDerivatives) {
  const Tensor filter = complex_signal({3, 3}) / 1000;
  for (const int64_t n : {4, 5}) {
    const auto filtered = [&](const Tensor& x) {
      const Tensor half = fft_rfft2(x, {3, n});
      return fft_irfft2(half * half * filter, {2, n}) + narrow(abs(fft_ifft(x, n)), 0, 0, 2);
    };
    EXPECT_EQ(derivative_faults(filtered, randn({3, 4}, DType::float64)), "");
  }
}

TEST(Fft, WidensTheHalfTypesUnderAutocast) {
  const Tensor x = small_integers({6}, DType::bfloat16);
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(fft_irfft(fft_rfft(x)), IsClose(to(x, DType::float32)));
}

TEST(Fft, RejectsBadArguments) {
  const Tensor x = ones({2, 3});
  EXPECT_THAT([&] { return fft_fft(x, 0); }, Fails<ShapeError>("positive 'n'"));
  EXPECT_THAT([&] { return fft_irfft(ones({1})); }, Fails<ShapeError>("0 points"));
  EXPECT_THAT([&] { return fft_fft(x, {}, 0, "unit"); }, Fails<ValueError>("'norm' is 'unit'"));
  EXPECT_THAT([&] { return fft_fft(tensor(1.0)); }, Fails<ShapeError>("no dimensions"));
  EXPECT_THAT([&] { return fft_fft(to(x, DType::float16)); }, Fails<TypeError>("to float32"));
  EXPECT_THAT([&] { return fft_rfft(fft_fft(x)); }, Fails<TypeError>("must be real"));
  EXPECT_THAT([&] { return fft_fft2(x, {2}); }, Fails<ValueError>("'s' is [2]"));
  EXPECT_THAT([&] { return fft_fftn(x, {2, 2, 2}); }, Fails<ShapeError>("'s' is [2, 2, 2]"));
  EXPECT_THAT([&] { return fft_fftn(x, {}, {0, -2}); }, Fails<ShapeError>("'dim'"));
  EXPECT_THAT([&] { return fft_c2r(fft_fft(x), {1}, 0, 6); }, Fails<ShapeError>("from 1 to 5"));
  EXPECT_THAT([&] { return fft_r2c(x, {1}, 3, true); }, Fails<ValueError>("'normalization'"));
  EXPECT_THAT([&] { return fft_fftfreq(4, 1, DType::int64); }, Fails<TypeError>("'dtype'"));
}

}  // namespace
}  // namespace strata
