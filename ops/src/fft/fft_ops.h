#pragma once

#include "builtin.h"

namespace strata {

// The values of the primitives' argument `normalization`.
inline constexpr int64_t fft_unscaled = 0;
inline constexpr int64_t fft_by_root_n = 1;
inline constexpr int64_t fft_by_n = 2;

/// `dim` as indices. Throws ShapeError unless they are distinct dimensions of `self`.
[[nodiscard]] Dims fft_dims(const TensorSpec& self, const Dims& dim);

/// `x` with `size` elements along `dim`, which is an index: cut at the end, or padded with zeros.
[[nodiscard]] Tensor cut_or_padded(const Tensor& x, int64_t dim, SymInt size);

void define_fft_primitive_ops(Builtins& libs);
void define_fft_composite_ops(Builtins& libs);
void define_short_time_ops(Builtins& libs);

}  // namespace strata
