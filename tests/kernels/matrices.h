#pragma once

#include <strata/kernels/linalg.h>
#include <strata/strata.h>

#include "support.h"

// Seeded matrices for the tests of linear algebra.
namespace strata {

inline Tensor random_matrices(const Shape& shape, DType dtype) {
  const Tensor parts = randn(shape, to_real(dtype));
  return is_complex(dtype) ? complex(parts, randn(shape, to_real(dtype))) : parts;
}

/// The eigenvalues are at least 1, and the condition number about 10 at most.
inline Tensor definite_from(const Tensor& root) {
  return (matmul(root, mH(root)) / root.size(-1)) + eye(root.size(-2), root.dtype());
}

}  // namespace strata
