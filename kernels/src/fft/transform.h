#pragma once

#include <strata/core/tensor.h>

#include "fft/plan.h"

namespace strata::cpu::fft {

struct Transform {
  Kind kind = Kind::complex;
  int64_t dim = 0;
  /// Only a complex transform has a choice.
  bool is_inverse = false;
  double scale = 1;
};

/// Transforms each line of `from` into `to`, which may be the same tensor. Neither is empty. Of the
/// spectrum of a real signal of length n, only the first n / 2 + 1 numbers are read or written.
void transform(const Transform& how, const Tensor& from, const Tensor& to);

/// A forward transform of a smooth length, in place, whose plan is not worth keeping.
void transform_once(Table<double>& data, double scale);

}  // namespace strata::cpu::fft
