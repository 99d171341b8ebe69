#pragma once

#include "builtin.h"

namespace strata {

void define_linalg_ops(Builtins& libs);

namespace linalg_ops {

// One for each file in this folder.
void define_cholesky(Builtins& libs);
void define_determinants(Builtins& libs);
void define_eigenproblems(Builtins& libs);
void define_ldl(Builtins& libs);
void define_least_squares(Builtins& libs);
void define_lu(Builtins& libs);
void define_powers(Builtins& libs);
void define_pseudoinverse(Builtins& libs);
void define_qr(Builtins& libs);
void define_solves(Builtins& libs);
void define_square_roots(Builtins& libs);
void define_svd(Builtins& libs);

/// The singular values of the matrices in two dimensions, for their norms. They lie along the first
/// of `dims`, and the second has size 1. With `dtype`, the elements are cast to it first.
[[nodiscard]] Tensor singular_values_along(const Tensor& self, const Dims& dims,
                                           std::optional<DType> dtype);

}  // namespace linalg_ops
}  // namespace strata
