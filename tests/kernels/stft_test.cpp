#include <strata/kernels/complex.h>
#include <strata/kernels/fft.h>
#include <strata/kernels/joining.h>
#include <strata/kernels/pointwise.h>
#include <strata/modes/trace.h>
#include <strata/modes/vmap.h>
#include <strata/plan/compile.h>

#include "by_name.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

TEST(Stft, TransformsEachWindowedFrame) {
  const Tensor x = arange(7, DType::float32);
  const StftOptions options{
      .hop_length = 2, .win_length = 2, .window = tensor({1.0, 10.0}), .center = false};
  const Tensor spectra = stft(x, 4, options);
  EXPECT_THAT(real(spectra), HasValues({{21, 43}, {-20, -40}, {19, 37}}));
  EXPECT_THAT(imag(spectra), HasValues({{0, 0}, {-1, -3}, {0, 0}}));
}

TEST(Stft, PadsToCenterItsFramesOrToAlignItsWindows) {
  const Tensor x = arange(1, 7, 1, DType::float32);
  const auto totals = [&](const StftOptions& options) { return real(stft(x, 4, options))[0]; };
  EXPECT_THAT(totals({.hop_length = 3}), HasValues({8, 14, 20}));
  EXPECT_THAT(totals({.hop_length = 3, .pad_mode = "constant"}), HasValues({3, 14, 11}));
  EXPECT_THAT(totals({.win_length = 3, .center = false, .align_to_window = true}),
              HasValues({6, 9, 12, 15}));
}

TEST(Istft, GivesTheSignalBack) {
  const Tensor x = randn({2, 500}, DType::float64);
  for (const int64_t n_fft : {16, 45, 71}) {
    for (const bool variant : {false, true}) {
      const int64_t width = variant ? n_fft - 3 : n_fft;
      StftOptions options{.win_length = width,
                          .window = hann_window(width, DType::float64),
                          .normalized = variant,
                          .onesided = !variant,
                          .length = 500};
      EXPECT_THAT(istft(stft(x, n_fft, options), n_fft, options), IsClose(x));
      const Tensor z = complex(x[0], x[1]);
      options.onesided = false;
      options.return_complex = true;
      EXPECT_THAT(istft(stft(z, n_fft, options), n_fft, options), IsClose(z));
    }
  }
}

TEST(Istft, CutsOrPadsToALength) {
  const Tensor spectra = stft(arange(1, 7, 1, DType::float32), 4, {.center = false});
  EXPECT_THAT(istft(spectra, 4, {.center = false, .length = 2}), HasValues({1, 2}));
  EXPECT_THAT(istft(spectra, 4, {.center = false, .length = 8}),
              HasValues({1, 2, 3, 4, 5, 6, 0, 0}));
}

TEST(Istft, ChecksThatTheWindowsOverlapUnderEveryTransform) {
  const Tensor spectra = stft(randn({32}), 8);
  const auto invert = [&](const Tensor& window) {
    return istft(spectra, 8, {.window = window, .center = false});
  };
  const Tensor good = hamming_window(8);
  const Tensor bad = hann_window(8);
  const auto graph = trace(invert, good);
  const auto compiled = compile(invert);
  EXPECT_THAT(graph(good), IsClose(invert(good)));
  EXPECT_THAT(compiled(good), IsClose(invert(good)));
  const auto fails = Fails<ValueError>("add up to 0 at sample 0");
  EXPECT_THAT([&] { return invert(bad); }, fails);
  EXPECT_THAT([&] { return graph(bad); }, fails);
  EXPECT_THAT([&] { return compiled(bad); }, fails);
  EXPECT_THAT([&] { return vmap(invert)(stack({good, bad})); }, fails);
}

TEST(Stft, AndTheOtherTransformsAreTracedForAnyLength) {
  const auto filtered = [](const Tensor& x) {
    const StftOptions options{.win_length = 6, .window = hann_window(6)};
    const Tensor smooth = fft_irfft(fft_rfft(x, 30), x.sym_size(-1));
    return istft(stft(fft_fftshift(smooth, {-1}), 8, options), 8, options);
  };
  const auto graph = trace({.symbolic = true}, filtered, randn({2, 40}));
  for (const Shape& shape : {Shape{3, 21}, Shape{2, 64}}) {
    const Tensor x = randn(shape);
    EXPECT_THAT(graph(x), IsClose(filtered(x)));
  }
}

TEST(Stft, HasDerivativesByTheSignalAndTheWindow) {
  const auto gated = [](const Tensor& x, const Tensor& window) {
    const StftOptions options{.hop_length = 2, .window = window};
    const Tensor spectra = stft(x, 5, options);
    return istft(spectra * spectra, 5, options);
  };
  EXPECT_EQ(derivative_faults(gated, randn({9}, DType::float64), rand({5}, DType::float64) + 1),
            "");
}

TEST(Stft, RejectsBadArguments) {
  const Tensor x = ones({20});
  const Tensor spectra = stft(x, 8);
  EXPECT_THAT([&] { return stft(x, 3); }, Fails<ValueError>("'hop_length' is 0"));
  EXPECT_THAT([&] { return stft(x, 32, {.center = false}); }, Fails<ShapeError>("only 20 samples"));
  EXPECT_THAT([&] { return stft(x, 8, {.win_length = 9}); },
              Fails<ValueError>("'win_length' is 9"));
  EXPECT_THAT([&] { return stft(x, 8, {.window = ones({7})}); }, Fails<ShapeError>("'window'"));
  EXPECT_THAT([&] { return stft(ones({1, 1, 20}), 8); }, Fails<ShapeError>("[batch, samples]"));
  EXPECT_THAT([&] { return stft(arange(20), 8); }, Fails<TypeError>("int64"));
  EXPECT_THAT([&] { return stft(complex(x, x), 8, {.onesided = true}); },
              Fails<ValueError>("'onesided'"));
  EXPECT_THAT([&] { return aten("stft", {x, 8}); }, Fails<ValueError>("'return_complex'"));
  EXPECT_THAT([&] { return istft(real(spectra), 8); }, Fails<TypeError>("must be complex"));
  EXPECT_THAT([&] { return istft(spectra, 12); }, Fails<ShapeError>("5 frequencies"));
  EXPECT_THAT([&] { return istft(spectra, 8, {.hop_length = 9}); }, Fails<ValueError>("gaps"));
  EXPECT_THAT([&] { return istft(spectra, 8, {.win_length = 7, .center = false}); },
              Fails<ValueError>("do not reach the ends"));
  EXPECT_THAT([&] { return istft(spectra, 8, {.length = 0}); }, Fails<ValueError>("'length'"));
  EXPECT_THAT([&] { return istft(spectra, 8, {.return_complex = true}); },
              Fails<ValueError>("one-sided"));
}

}  // namespace
}  // namespace strata
