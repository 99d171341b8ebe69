// The three transforms that all others are made of. Each is linear, so its vjp rule is its adjoint.
#include <strata/kernels/batching.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/fft.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "fft/fft_ops.h"
#include "support/checks.h"

namespace strata {
namespace {

Dims checked_fft_dims(const TensorSpec& self, const Dims& dim, int64_t normalization) {
  if (normalization < fft_unscaled || normalization > fft_by_n) {
    throw ValueError("argument 'normalization' is {}, but must be 0, 1 or 2", normalization);
  }
  Dims dims = fft_dims(self, dim);
  for (const int64_t d : dims) {
    if (!expect(self.shape[d] > 0)) {
      throw ShapeError("argument 'self' has shape {}, but needs at least one point along dim {}",
                       self.shape, d);
    }
  }
  return dims;
}

int64_t halved_dim(const TensorSpec& self, const Dims& dim, int64_t normalization) {
  if (dim.empty()) {
    throw ValueError("argument 'dim' is empty, but a real transform needs a dimension");
  }
  return checked_fft_dims(self, dim, normalization).back();
}

void require_spectrum(const TensorSpec& self) {
  if (!is_complex(self.dtype)) {
    throw TypeError("argument 'self' is {}, but must be complex; convert it with to()", self.dtype);
  }
}

TensorSpec fft_c2c_shape(const TensorSpec& self, const Shape& dim, int64_t normalization) {
  require_spectrum(self);
  (void)checked_fft_dims(self, guard(dim), normalization);
  return {self.shape, self.dtype};
}

TensorSpec fft_r2c_shape(const TensorSpec& self, const Dims& dim, int64_t normalization,
                         bool onesided) {
  require_wide_floating({"self", self});
  const int64_t last = halved_dim(self, dim, normalization);
  Shape shape = self.shape;
  if (onesided) {
    shape[last] = (shape[last] / 2) + 1;
  }
  return {shape, to_complex(self.dtype)};
}

TensorSpec fft_c2r_shape(const TensorSpec& self, const Dims& dim, int64_t normalization,
                         SymInt last_dim_size) {
  require_spectrum(self);
  const int64_t last = halved_dim(self, dim, normalization);
  Shape shape = self.shape;
  if (!expect(last_dim_size > 0) || !expect(last_dim_size / 2 < shape[last])) {
    throw ShapeError("argument 'last_dim_size' is {}, but must be from 1 to {} for {} frequencies",
                     last_dim_size, (2 * shape[last]) - 1, shape[last]);
  }
  shape[last] = last_dim_size;
  return {shape, to_real(self.dtype)};
}

/// For half a spectrum of a signal of that length along `dim`: 2 where a frequency also stands for
/// its negative, and 1 where it is its own.
Tensor frequency_counts(const Tensor& half, int64_t dim, SymInt length) {
  Shape shape(half.dim() - dim, 1);
  shape[0] = half.sym_size(dim);
  const Tensor frequency = arange(shape[0], half.device());
  const Tensor is_paired = (frequency > 0) & (frequency * 2 < length);
  return view(to(is_paired, to_real(half.dtype())) + 1, shape);
}

Tensor fft_c2c_vjp(const Tensor& grad, Unused /*self*/, const Shape& dim, int64_t normalization,
                   bool forward) {
  return fft_c2c(grad, guard(dim), normalization, !forward);
}

Tensor fft_r2c_vjp(const Tensor& grad, const TensorSpec& self, const Dims& dim,
                   int64_t normalization, bool onesided) {
  if (!onesided) {
    return real(fft_c2c(grad, dim, normalization, false));
  }
  const int64_t last = wrap_dim(dim.back(), self.dim());
  const SymInt length = self.shape[last];
  return fft_c2r(grad * reciprocal(frequency_counts(grad, last, length)), dim, normalization,
                 length);
}

Tensor fft_c2r_vjp(const Tensor& grad, const TensorSpec& self, const Dims& dim,
                   int64_t normalization, SymInt last_dim_size) {
  const int64_t last = wrap_dim(dim.back(), self.dim());
  const Tensor half = fft_r2c(grad, dim, normalization, true);
  return cut_or_padded(half * frequency_counts(half, last, last_dim_size), last, self.shape[last]);
}

}  // namespace

Dims fft_dims(const TensorSpec& self, const Dims& dim) {
  if (self.dim() == 0 && !dim.empty()) {
    throw ShapeError("argument 'dim' is {}, but 'self' has no dimensions", dim);
  }
  return wrap_dims(dim, self.dim());
}

Tensor cut_or_padded(const Tensor& x, int64_t dim, SymInt size) {
  if (is_known(size == x.sym_size(dim))) {
    return x;
  }
  if (is_known(size <= x.sym_size(dim))) {
    return narrow(x, dim, 0, size);
  }
  // A negative padding cuts, so a trace holds for either case.
  Shape padding(2 * (x.dim() - dim), 0);
  padding.back() = size - x.sym_size(dim);
  return constant_pad_nd(x, padding);
}

void define_fft_primitive_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor")
      .shape(fft_c2c_shape)
      .vjp(fft_c2c_vjp)
      .tag(Tag::linear)
      .batch(batch_along("dim"));
  lib.define("_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor")
      .shape(fft_r2c_shape)
      .vjp(fft_r2c_vjp)
      .tag(Tag::linear)
      .batch(batch_along("dim"));
  lib.define("_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor")
      .shape(fft_c2r_shape)
      .vjp(fft_c2r_vjp)
      .tag(Tag::linear)
      .batch(batch_along("dim"));
}

}  // namespace strata
