// A transform of several dimensions is one along each in turn.
#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>

#include <cmath>

#include "fft/transform.h"
#include "register.h"
#include "support/geometry.h"

namespace strata::cpu {
namespace {

double fft_scale(int64_t normalization, int64_t length) {
  const auto n = static_cast<double>(length);
  return normalization == 0 ? 1 : normalization == 1 ? 1 / std::sqrt(n) : 1 / n;
}

void fft_along_each(const Dims& dims, int64_t normalization, bool is_inverse, const Tensor& from,
                    const Tensor& to) {
  for (size_t i = dims.size(); i-- > 0;) {
    fft::transform(
        {fft::Kind::complex, dims[i], is_inverse, fft_scale(normalization, to.size(dims[i]))},
        i + 1 == dims.size() ? from : to, to);
  }
}

/// Fills in the upper half of the spectra along `dim` of a contiguous tensor.
template <class T>
void complete_spectra(const Tensor& x, int64_t dim) {
  auto* const data = x.borrowed_data<std::complex<T>>();
  const int64_t length = x.size(dim);
  const int64_t missing = (length - 1) / 2;
  if (missing == 0) {
    return;
  }
  const int64_t width = x.stride(dim);
  const auto fill = [=](int64_t begin, int64_t end) {
    std::complex<T>* spectra = data + (begin / missing * length * width);
    for (int64_t row = begin, k = (begin % missing) + 1; row < end; ++row, ++k) {
      if (k > missing) {
        k = 1;
        spectra += length * width;
      }
      for (int64_t i = 0; i < width; ++i) {
        spectra[((length - k) * width) + i] = std::conj(spectra[(k * width) + i]);
      }
    }
  };
  parallel_for(x.numel() / (length * width) * missing, divide_up(32768, width), fill);
}

void fft_c2c_cpu(const Tensor& self, const Shape& dim, int64_t normalization, bool forward,
                 Tensor& out) {
  if (dim.empty()) {
    copy_(out, self);
  } else if (out.numel() > 0) {
    fft_along_each(wrap_dims(guard(dim), self.dim()), normalization, !forward, self, out);
  }
}

void fft_r2c_cpu(const Tensor& self, const Dims& dim, int64_t normalization, bool onesided,
                 Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  Dims dims = wrap_dims(dim, self.dim());
  const int64_t last = dims.back();
  dims.pop_back();
  fft::transform({fft::Kind::from_real, last, false, fft_scale(normalization, self.size(last))},
                 self, out);
  if (!onesided) {
    (self.dtype() == DType::float64 ? complete_spectra<double> : complete_spectra<float>)(out,
                                                                                          last);
  }
  fft_along_each(dims, normalization, false, out, out);
}

void fft_c2r_cpu(const Tensor& self, const Dims& dim, int64_t normalization,
                 SymInt /*last_dim_size*/, Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  Dims dims = wrap_dims(dim, self.dim());
  const int64_t last = dims.back();
  dims.pop_back();
  Tensor spectra = self;
  if (!dims.empty()) {
    TensorSpec half = self.spec();
    half.shape[last] = (out.size(last) / 2) + 1;
    spectra = Tensor::allocate({half.shape, half.dtype});
    fft_along_each(dims, normalization, true, self.make_view(half), spectra);
  }
  fft::transform({fft::Kind::to_real, last, true, fft_scale(normalization, out.size(last))},
                 spectra, out);
}

template <class T>
void require_overlap_of(const Tensor& envelope) {
  constexpr double least = 1e-11;
  const T* const data = envelope.borrowed_data<T>();
  const int64_t count = envelope.numel();
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(data[i]) < least) {
      throw ValueError(
          "the squares of the overlapping windows add up to {} at sample {}, so the signal cannot "
          "be recovered there; use a shorter 'hop_length', 'center', or a window that is not 0 at "
          "its ends",
          std::abs(data[i]), envelope.dim() == 0 ? 0 : i % envelope.size(-1));
    }
  }
}

void checked_envelope_cpu(const Tensor& envelope, Tensor& out) {
  copy_(out, envelope);
  switch (out.dtype()) {
    case DType::float32: require_overlap_of<float>(out); break;
    case DType::float64: require_overlap_of<double>(out); break;
    case DType::complex64: require_overlap_of<std::complex<float>>(out); break;
    default: require_overlap_of<std::complex<double>>(out); break;
  }
}

}  // namespace

void register_fft_kernels(Library& lib) {
  lib.extend("_fft_c2c").kernel(Key::cpu, fft_c2c_cpu);
  lib.extend("_fft_r2c").kernel(Key::cpu, fft_r2c_cpu);
  lib.extend("_fft_c2r").kernel(Key::cpu, fft_c2r_cpu);
  lib.extend("strata::checked_envelope").kernel(Key::cpu, checked_envelope_cpu);
}

}  // namespace strata::cpu
