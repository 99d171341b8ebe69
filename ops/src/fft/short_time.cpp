// The short-time Fourier transform and its inverse.
#include <strata/kernels/batching.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/fft.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "families/derived.h"
#include "families/view.h"
#include "fft/fft_ops.h"
#include "support/checks.h"

namespace strata {
namespace {

/// The arguments that both directions start with.
struct StftFraming {
  explicit StftFraming(Arguments args)
      : n_fft(args[1].as<int64_t>()),
        hop(args[2].as<std::optional<int64_t>>().value_or(n_fft / 4)),
        win_length(args[3].as<std::optional<int64_t>>().value_or(n_fft)),
        window(args[4].as<Tensor>()) {
    if (n_fft < 1) {
      throw ValueError("argument 'n_fft' is {}, but must be positive", n_fft);
    }
    if (hop < 1) {
      throw ValueError(
          "argument 'hop_length' is {}, but must be positive; its default is n_fft / 4", hop);
    }
    if (win_length < 1 || win_length > n_fft) {
      throw ValueError("argument 'win_length' is {}, but must be from 1 to 'n_fft', {}", win_length,
                       n_fft);
    }
    if (window.defined()) {
      require_shape({"window", window.spec()}, {win_length});
    }
  }

  [[nodiscard]] bool has_complex_window() const {
    return window.defined() && is_complex(window.dtype());
  }

  /// The padding that brings a window to the length of a frame.
  [[nodiscard]] Shape margins() const {
    const int64_t before = (n_fft - win_length) / 2;
    return {before, n_fft - win_length - before};
  }

  /// A weight for each sample of a frame of `self`.
  [[nodiscard]] Tensor weights(const Tensor& self) const {
    const Tensor own =
        window.defined() ? window : ones({win_length}, {to_real(self.dtype()), self.device()});
    return win_length == n_fft ? own : constant_pad_nd(own, margins());
  }

  int64_t n_fft;
  int64_t hop;
  int64_t win_length;
  Tensor window;
};

std::optional<bool> stft_flag(const Op& op, Arguments args, std::string_view name) {
  return named_argument(op, args, name).as<std::optional<bool>>();
}

Tensor centered_signal(const Tensor& self, int64_t margin, const std::string& mode) {
  if (mode == "reflect" && !expect(self.sym_size(-1) > margin)) {
    throw ShapeError(
        "the signal has {} samples, but centring mirrors half of 'n_fft', {}, at each end and "
        "needs "
        "more than that; choose another 'pad_mode', or turn 'center' off",
        self.sym_size(-1), margin);
  }
  // The modes other than "constant" want a dimension of channels.
  return squeeze(pad(unsqueeze(self, -2), {margin, margin}, mode), -2);
}

Values stft_composite(const Op& op, Arguments args) {
  Tensor signal = args[0].as<Tensor>();
  const StftFraming framing(args);
  require_inexact(signal.dtype(), "self");
  if (signal.dim() != 1 && signal.dim() != 2) {
    throw ShapeError("argument 'self' has shape {}, but must be [samples] or [batch, samples]",
                     signal.sym_sizes());
  }
  const bool is_real = !is_complex(signal.dtype()) && !framing.has_complex_window();
  const std::optional<bool> return_complex = stft_flag(op, args, "return_complex");
  if (is_real && !return_complex.has_value()) {
    throw ValueError("a real signal needs the argument 'return_complex'; pass true");
  }
  const bool onesided = stft_flag(op, args, "onesided").value_or(is_real);
  if (onesided && !is_real) {
    throw ValueError("argument 'onesided' must be false for a complex signal or window");
  }
  const std::optional<bool> aligns = stft_flag(op, args, "align_to_window");
  if (stft_flag(op, args, "center").value_or(false)) {
    if (aligns.has_value()) {
      throw ValueError("argument 'align_to_window' may be given only if 'center' is false");
    }
    signal = centered_signal(signal, framing.n_fft / 2,
                             named_argument(op, args, "pad_mode").as<std::string>());
  }
  if (!expect(signal.sym_size(-1) >= framing.n_fft)) {
    throw ShapeError("argument 'n_fft' is {}, but the signal has only {} samples", framing.n_fft,
                     signal.sym_size(-1));
  }
  if (aligns.value_or(false)) {
    signal = constant_pad_nd(signal, framing.margins());
  }

  Tensor frames = unfold(signal, -1, framing.n_fft, framing.hop);
  if (framing.window.defined() || framing.win_length < framing.n_fft) {
    frames = frames * framing.weights(signal);
  }
  const int64_t normalization = *stft_flag(op, args, "normalized") ? fft_by_root_n : fft_unscaled;
  const Dims dim = {signal.dim()};
  const Tensor spectra = transpose(is_real ? fft_r2c(frames, dim, normalization, onesided)
                                           : fft_c2c(frames, dim, normalization, true),
                                   -2, -1);
  return {return_complex.value_or(true) ? spectra : view_as_real(spectra)};
}

/// Sums [..., frames, n_fft] into `total` samples.
Tensor overlap_added(const Tensor& frames, int64_t hop, SymInt total) {
  const int64_t n_fft = frames.size(-1);
  Shape shape(frames.sym_sizes().begin(), frames.sym_sizes().end() - 1);
  shape.back() = total;
  const Tensor positions = flatten(unfold(arange(total, frames.device()), 0, n_fft, hop));
  return index_add(expanded_zeros(frames, shape), -1, positions, flatten(frames, -2));
}

/// [..., frequencies, frames] gives [..., frames, n_fft].
Tensor inverted_frames(const Op& op, Arguments args, const StftFraming& framing) {
  const auto& self = args[0].as<Tensor>();
  const int64_t n_fft = framing.n_fft;
  const SymInt frequencies = self.sym_size(-2);
  const std::optional<bool> given = stft_flag(op, args, "onesided");
  const bool onesided = given.has_value() ? *given : static_cast<bool>(frequencies != n_fft);
  if (const int64_t wanted = onesided ? (n_fft / 2) + 1 : n_fft; !expect(frequencies == wanted)) {
    throw ShapeError(
        "argument 'self' has {} frequencies, but a {} spectrum for an 'n_fft' of {} has {}",
        frequencies, onesided ? "one-sided" : "two-sided", n_fft, wanted);
  }
  const int64_t normalization = *stft_flag(op, args, "normalized") ? fft_by_root_n : fft_by_n;
  const Tensor spectra = transpose(self, -2, -1);
  if (*stft_flag(op, args, "return_complex")) {
    if (onesided) {
      throw ValueError("argument 'return_complex' needs a spectrum that is not one-sided");
    }
    return fft_c2c(spectra, {self.dim() - 1}, normalization, false);
  }
  if (framing.has_complex_window()) {
    throw ValueError("argument 'window' is complex, so 'return_complex' must be true");
  }
  return fft_c2r(narrow(spectra, -1, 0, (n_fft / 2) + 1), {self.dim() - 1}, normalization, n_fft);
}

Values istft_composite(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const StftFraming framing(args);
  if (!is_complex(self.dtype())) {
    throw TypeError("argument 'self' is {}, but must be complex, as stft gives it", self.dtype());
  }
  if ((self.dim() != 2 && self.dim() != 3) || !expect(self.sym_size(-1) > 0)) {
    throw ShapeError(
        "argument 'self' has shape {}, but must be [frequencies, frames] or a batch of those, with "
        "at least one frame",
        self.sym_sizes());
  }
  if (framing.hop > framing.win_length) {
    throw ValueError("argument 'hop_length' is {}, which leaves gaps between windows of {} samples",
                     framing.hop, framing.win_length);
  }
  const SymInt count = self.sym_size(-1);
  const SymInt total = framing.n_fft + (framing.hop * (count - 1));
  const int64_t start = *stft_flag(op, args, "center") ? framing.n_fft / 2 : 0;
  const auto length = named_argument(op, args, "length").as<std::optional<int64_t>>();
  const SymInt kept = length ? sym_min(*length, total - start) : total - (2 * start);
  if (!expect(kept > 0)) {
    throw ValueError("the signal would have {} samples; give a positive 'length'", kept);
  }
  const Shape margins = framing.margins();
  if (start < margins[0] ||
      (!is_known(margins[1] == 0) && !expect(start + kept <= total - margins[1]))) {
    throw ValueError(
        "windows of {} samples in frames of {} do not reach the ends of the signal; use 'center', "
        "a shorter 'length' or a longer 'win_length'",
        framing.win_length, framing.n_fft);
  }

  const Tensor frames = inverted_frames(op, args, framing);
  Tensor weights = framing.weights(self);
  if (!is_complex(weights.dtype()) && weights.dtype() != DType::float32 &&
      weights.dtype() != DType::float64) {
    weights = to(weights, to_real(self.dtype()));
  }
  // This is 1 unless the window is so large that its squares might overflow.
  const Tensor excess = clamp_min(max(abs(detach(weights))) * 0x1p-20, 1);
  weights = weights / excess;
  const auto summed = [&](const Tensor& x) {
    return narrow(overlap_added(x, framing.hop, total), -1, start, kept);
  };
  const Tensor envelope = summed(expand(weights * weights, {count, framing.n_fft}));
  const Tensor signal = summed(frames * (weights / excess)) / checked_envelope(envelope);
  return {length ? cut_or_padded(signal, signal.dim() - 1, *length) : signal};
}

TensorSpec checked_envelope_shape(const TensorSpec& envelope) {
  if (!is_complex(envelope.dtype)) {
    require_wide_floating({"envelope", envelope});
  }
  return {envelope.shape, envelope.dtype};
}

}  // namespace

void define_short_time_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define(
         "stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? "
         "window=None, bool normalized=False, bool? onesided=None, bool? return_complex=None, "
         "bool? align_to_window=None) -> Tensor")
      .composite(stft_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "stft.center(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? "
         "window=None, bool center=True, str pad_mode=\"reflect\", bool normalized=False, bool? "
         "onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor")
      .composite(stft_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? "
         "window=None, bool center=True, bool normalized=False, bool? onesided=None, int? "
         "length=None, bool return_complex=False) -> Tensor")
      .composite(istft_composite);
  // An operator whose result is used, so that the check holds in traces and under vmap too.
  libs.strata.define("checked_envelope(Tensor envelope) -> Tensor")
      .shape(checked_envelope_shape)
      .vjp([](const Tensor& grad) { return grad; })
      .jvp([](const Tensor& tangent) { return clone(tangent); })
      .batch([](const BatchCall& call) {
        return BatchResult{{checked_envelope(batch_first(call, 0))}};
      });
}

}  // namespace strata
