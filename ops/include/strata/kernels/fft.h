#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/factories.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

// Discrete Fourier transforms, of any length in n log n.
//
// They take float32, float64 and the complex dtypes. Integers and bools count as float32, and the
// half types are refused. `n`, or `s` for several dimensions, is the length of the signal: the
// input is cut or padded with zeros to suit it. An entry of -1 in `s` keeps the default. `norm`
// says which direction divides by the length: "backward", "forward", or "ortho" for both by its
// square root.
namespace strata {

/// `X[k] = sum_j self[j] * exp(-2 pi i j k / n)`, and its inverse.
///
///     fft_fft(tensor({1.0, 2.0, 3.0, 4.0}))  // [10, -2+2i, -2, -2-2i]
[[nodiscard]] Tensor fft_fft(const Tensor& self, std::optional<SymInt> n = std::nullopt,
                             int64_t dim = -1, std::string_view norm = "backward");
[[nodiscard]] Tensor fft_ifft(const Tensor& self, std::optional<SymInt> n = std::nullopt,
                              int64_t dim = -1, std::string_view norm = "backward");

/// The first `n / 2 + 1` frequencies of a real signal. The others are their conjugates.
[[nodiscard]] Tensor fft_rfft(const Tensor& self, std::optional<SymInt> n = std::nullopt,
                              int64_t dim = -1, std::string_view norm = "backward");
/// Its inverse. By default `n` is even, so give it to get a signal of odd length back. The
/// imaginary parts of frequencies 0 and, for an even `n`, `n / 2` are ignored.
[[nodiscard]] Tensor fft_irfft(const Tensor& self, std::optional<SymInt> n = std::nullopt,
                               int64_t dim = -1, std::string_view norm = "backward");

/// The real spectrum of a signal with Hermitian symmetry, of which `self` is the first half; and
/// the inverse.
[[nodiscard]] Tensor fft_hfft(const Tensor& self, std::optional<SymInt> n = std::nullopt,
                              int64_t dim = -1, std::string_view norm = "backward");
[[nodiscard]] Tensor fft_ihfft(const Tensor& self, std::optional<SymInt> n = std::nullopt,
                               int64_t dim = -1, std::string_view norm = "backward");

// The same in two dimensions. The last of `dim` is the one that is halved.
[[nodiscard]] Tensor fft_fft2(const Tensor& self, const Shape& s = {}, const Dims& dim = {-2, -1},
                              std::string_view norm = "backward");
[[nodiscard]] Tensor fft_ifft2(const Tensor& self, const Shape& s = {}, const Dims& dim = {-2, -1},
                               std::string_view norm = "backward");
[[nodiscard]] Tensor fft_rfft2(const Tensor& self, const Shape& s = {}, const Dims& dim = {-2, -1},
                               std::string_view norm = "backward");
[[nodiscard]] Tensor fft_irfft2(const Tensor& self, const Shape& s = {}, const Dims& dim = {-2, -1},
                                std::string_view norm = "backward");
[[nodiscard]] Tensor fft_hfft2(const Tensor& self, const Shape& s = {}, const Dims& dim = {-2, -1},
                               std::string_view norm = "backward");
[[nodiscard]] Tensor fft_ihfft2(const Tensor& self, const Shape& s = {}, const Dims& dim = {-2, -1},
                                std::string_view norm = "backward");

// And in any number. An empty `dim` stands for the last `s.size()` dimensions, or for all.
[[nodiscard]] Tensor fft_fftn(const Tensor& self, const Shape& s = {}, const Dims& dim = {},
                              std::string_view norm = "backward");
[[nodiscard]] Tensor fft_ifftn(const Tensor& self, const Shape& s = {}, const Dims& dim = {},
                               std::string_view norm = "backward");
[[nodiscard]] Tensor fft_rfftn(const Tensor& self, const Shape& s = {}, const Dims& dim = {},
                               std::string_view norm = "backward");
[[nodiscard]] Tensor fft_irfftn(const Tensor& self, const Shape& s = {}, const Dims& dim = {},
                                std::string_view norm = "backward");
[[nodiscard]] Tensor fft_hfftn(const Tensor& self, const Shape& s = {}, const Dims& dim = {},
                               std::string_view norm = "backward");
[[nodiscard]] Tensor fft_ihfftn(const Tensor& self, const Shape& s = {}, const Dims& dim = {},
                                std::string_view norm = "backward");

/// The frequency of each output of `fft_fft`, or of `fft_rfft`, for `n` samples that lie `d` apart.
///
///     fft_fftfreq(4)  // [0, 0.25, -0.5, -0.25]
[[nodiscard]] Tensor fft_fftfreq(int64_t n, double d = 1, const TensorOptions& options = {});
[[nodiscard]] Tensor fft_rfftfreq(int64_t n, double d = 1, const TensorOptions& options = {});

/// Rolls frequency 0 to the middle of `dim`, or of all dimensions; and back.
[[nodiscard]] Tensor fft_fftshift(const Tensor& self, const Dims& dim = {});
[[nodiscard]] Tensor fft_ifftshift(const Tensor& self, const Dims& dim = {});

struct StftOptions {
  /// The samples from one frame to the next. By default it is `n_fft / 4`.
  std::optional<int64_t> hop_length = std::nullopt;
  /// By default it is `n_fft`. A shorter window gets zeros on both sides.
  std::optional<int64_t> win_length = std::nullopt;
  /// A vector of `win_length` weights. By default they are 1.
  Tensor window = {};
  /// Whether the signal is padded, so that frame t has its middle at sample `t * hop_length`.
  bool center = true;
  /// How `stft` pads it: a mode of `pad`.
  std::string pad_mode = "reflect";
  /// Whether both directions divide by `sqrt(n_fft)`.
  bool normalized = false;
  /// Whether there are only `n_fft / 2 + 1` frequencies. By default that is so for real signals.
  std::optional<bool> onesided = std::nullopt;
  /// For `stft` without `center`: whether the first window starts at sample 0, rather than its
  /// frame.
  std::optional<bool> align_to_window = std::nullopt;
  /// For `istft`: the length to which the signal is cut, or padded with zeros.
  std::optional<int64_t> length = std::nullopt;
  /// For `istft`: whether the signal is complex.
  bool return_complex = false;
};

/// The short-time Fourier transform: [samples] gives a complex [frequencies, frames]. Both may have
/// a batch dimension first.
[[nodiscard]] Tensor stft(const Tensor& self, int64_t n_fft, const StftOptions& options = {});

/// Its inverse, given the same options. Throws ValueError if no window covers some sample.
[[nodiscard]] Tensor istft(const Tensor& self, int64_t n_fft, const StftOptions& options = {});

// The primitives beneath. A `normalization` of 0, 1 or 2 divides by 1, sqrt(n) or n.

/// Complex to complex.
[[nodiscard]] Tensor fft_c2c(const Tensor& self, const Dims& dim, int64_t normalization,
                             bool forward);
/// Real to complex, forward. `onesided` halves the last of `dim`.
[[nodiscard]] Tensor fft_r2c(const Tensor& self, const Dims& dim, int64_t normalization,
                             bool onesided);
/// Complex to real, inverse. It reads `last_dim_size / 2 + 1` numbers along the last of `dim`.
[[nodiscard]] Tensor fft_c2r(const Tensor& self, const Dims& dim, int64_t normalization,
                             SymInt last_dim_size);
/// A copy of the sums of squared windows that `istft` divides by. Throws ValueError if one is
/// smaller than 1e-11.
[[nodiscard]] Tensor checked_envelope(const Tensor& envelope);

}  // namespace strata

#pragma GCC visibility pop
