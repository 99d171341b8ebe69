#include <strata/kernels/fft.h>

#include "functions/boxed_call.h"

namespace strata {
namespace {

template <class List>
std::optional<List> none_if_empty(const List& list) {
  return list.empty() ? std::nullopt : std::optional(list);
}

}  // namespace

Tensor fft_fft(const Tensor& self, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return call_boxed<"aten::fft_fft">(self, n, dim, norm);
}
Tensor fft_ifft(const Tensor& self, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return call_boxed<"aten::fft_ifft">(self, n, dim, norm);
}
Tensor fft_rfft(const Tensor& self, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return call_boxed<"aten::fft_rfft">(self, n, dim, norm);
}
Tensor fft_irfft(const Tensor& self, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return call_boxed<"aten::fft_irfft">(self, n, dim, norm);
}
Tensor fft_hfft(const Tensor& self, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return call_boxed<"aten::fft_hfft">(self, n, dim, norm);
}
Tensor fft_ihfft(const Tensor& self, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return call_boxed<"aten::fft_ihfft">(self, n, dim, norm);
}

Tensor fft_fft2(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_fft2">(self, none_if_empty(s), dim, norm);
}
Tensor fft_ifft2(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_ifft2">(self, none_if_empty(s), dim, norm);
}
Tensor fft_rfft2(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_rfft2">(self, none_if_empty(s), dim, norm);
}
Tensor fft_irfft2(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_irfft2">(self, none_if_empty(s), dim, norm);
}
Tensor fft_hfft2(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_hfft2">(self, none_if_empty(s), dim, norm);
}
Tensor fft_ihfft2(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_ihfft2">(self, none_if_empty(s), dim, norm);
}

Tensor fft_fftn(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_fftn">(self, none_if_empty(s), none_if_empty(dim), norm);
}
Tensor fft_ifftn(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_ifftn">(self, none_if_empty(s), none_if_empty(dim), norm);
}
Tensor fft_rfftn(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_rfftn">(self, none_if_empty(s), none_if_empty(dim), norm);
}
Tensor fft_irfftn(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_irfftn">(self, none_if_empty(s), none_if_empty(dim), norm);
}
Tensor fft_hfftn(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_hfftn">(self, none_if_empty(s), none_if_empty(dim), norm);
}
Tensor fft_ihfftn(const Tensor& self, const Shape& s, const Dims& dim, std::string_view norm) {
  return call_boxed<"aten::fft_ihfftn">(self, none_if_empty(s), none_if_empty(dim), norm);
}

Tensor fft_fftfreq(int64_t n, double d, const TensorOptions& options) {
  return call_boxed<"aten::fft_fftfreq">(n, d, options);
}
Tensor fft_rfftfreq(int64_t n, double d, const TensorOptions& options) {
  return call_boxed<"aten::fft_rfftfreq">(n, d, options);
}
Tensor fft_fftshift(const Tensor& self, const Dims& dim) {
  return call_boxed<"aten::fft_fftshift">(self, none_if_empty(dim));
}
Tensor fft_ifftshift(const Tensor& self, const Dims& dim) {
  return call_boxed<"aten::fft_ifftshift">(self, none_if_empty(dim));
}

Tensor stft(const Tensor& self, int64_t n_fft, const StftOptions& options) {
  return call_boxed<"aten::stft.center">(self, n_fft, options.hop_length, options.win_length,
                                         options.window, options.center,
                                         std::string_view(options.pad_mode), options.normalized,
                                         options.onesided, true, options.align_to_window);
}
Tensor istft(const Tensor& self, int64_t n_fft, const StftOptions& options) {
  return call_boxed<"aten::istft">(self, n_fft, options.hop_length, options.win_length,
                                   options.window, options.center, options.normalized,
                                   options.onesided, options.length, options.return_complex);
}

Tensor fft_c2c(const Tensor& self, const Dims& dim, int64_t normalization, bool forward) {
  return call_boxed<"aten::_fft_c2c">(self, dim, normalization, forward);
}
Tensor fft_r2c(const Tensor& self, const Dims& dim, int64_t normalization, bool onesided) {
  return call_boxed<"aten::_fft_r2c">(self, dim, normalization, onesided);
}
Tensor fft_c2r(const Tensor& self, const Dims& dim, int64_t normalization, SymInt last_dim_size) {
  return call_boxed<"aten::_fft_c2r">(self, dim, normalization, last_dim_size);
}
Tensor checked_envelope(const Tensor& envelope) {
  return call_boxed<"strata::checked_envelope">(envelope);
}

}  // namespace strata
