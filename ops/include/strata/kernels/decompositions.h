#pragma once

#include <strata/core/tensor.h>

#include <string_view>
#include <tuple>

#pragma GCC visibility push(default)

// Decompositions of matrices, and the solves that reuse them. <strata/kernels/linalg.h> says what
// holds for all: dtypes, batches, errors and `info`. Below, a matrix is m by n, and k is the
// lesser.
namespace strata {

/// The lower triangular `l` for which `l @ l.mH()` is a positive definite matrix, of which only the
/// lower triangle is read. With `upper`, it reads the other triangle and gives `l.mH()`.
[[nodiscard]] Tensor linalg_cholesky(const Tensor& self, bool upper = false);
[[nodiscard]] Tensor cholesky(const Tensor& self, bool upper = false);
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_cholesky_ex(const Tensor& self, bool upper = false,
                                                            bool check_errors = false);

/// `linalg_solve` for the matrices `b`, and `linalg_inv`, from a Cholesky factor.
[[nodiscard]] Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
[[nodiscard]] Tensor cholesky_inverse(const Tensor& factor, bool upper = false);

/// The permutation `p`, the unit lower triangular `l` and the upper triangular `u` for which
/// `p @ l @ u` is `a`, which may be singular.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> linalg_lu(const Tensor& a);

/// `l` and `u` in one matrix, and k pivots of int32: step i swapped row i with row `pivots[i] - 1`.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_lu_factor(const Tensor& a);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> linalg_lu_factor_ex(const Tensor& a,
                                                                     bool pivot = true,
                                                                     bool check_errors = false);

/// `linalg_lu` from `linalg_lu_factor`. What is not asked for is empty.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> lu_unpack(const Tensor& lu, const Tensor& pivots,
                                                           bool unpack_data = true,
                                                           bool unpack_pivots = true);

/// `linalg_solve` for the matrices `b`, from `linalg_lu_factor`. With `adjoint`, it solves with
/// `a.mH()`.
[[nodiscard]] Tensor linalg_lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b,
                                     bool left = true, bool adjoint = false);
[[nodiscard]] Tensor lu_solve(const Tensor& b, const Tensor& lu, const Tensor& pivots);

/// The factors of a symmetric or Hermitian matrix that need not be definite, packed as by LAPACK's
/// `sytrf` from the lower triangle, and their pivots.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_ldl_factor(const Tensor& self,
                                                           bool hermitian = false);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> linalg_ldl_factor_ex(const Tensor& self,
                                                                      bool hermitian = false,
                                                                      bool check_errors = false);
[[nodiscard]] Tensor linalg_ldl_solve(const Tensor& ld, const Tensor& pivots, const Tensor& b,
                                      bool hermitian = false);

/// `q`, with orthonormal columns, and the upper triangular `r`. `q` has k columns for the mode
/// "reduced" and m for "complete", and is empty for "r". Columns past the first k have no
/// derivative.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_qr(const Tensor& a,
                                                   std::string_view mode = "reduced");
[[nodiscard]] std::tuple<Tensor, Tensor> qr(const Tensor& self, bool some = true);

/// QR as LAPACK keeps it: `r` with Householder vectors beneath it, and their k factors `tau`.
[[nodiscard]] std::tuple<Tensor, Tensor> geqrf(const Tensor& self);

/// The first n columns of the `q` that such reflectors stand for. They may not be wide.
[[nodiscard]] Tensor linalg_householder_product(const Tensor& reflectors, const Tensor& tau);
[[nodiscard]] Tensor orgqr(const Tensor& reflectors, const Tensor& tau);

/// The product of `other` with that `q`, or with `q.mH()` for `transpose`, without making it.
[[nodiscard]] Tensor ormqr(const Tensor& reflectors, const Tensor& tau, const Tensor& other,
                           bool left = true, bool transpose = false);

/// `u` with orthonormal columns and a Hermitian, semidefinite `h`, whose product is `a`. It may not
/// be wide.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_polar(const Tensor& a);

// Each of the vectors below is defined only up to a sign, or a phase if it is complex. Backward
// throws ValueError for a loss that depends on that phase. Where two values are equal, the
// derivatives of the vectors are not finite. A NaN or an infinity in a matrix throws ValueError.

/// The ascending eigenvalues of a Hermitian matrix, and its orthonormal eigenvectors as columns.
/// `uplo` is "L" or "U": the triangle that is read.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& self,
                                                     std::string_view uplo = "L");
[[nodiscard]] Tensor linalg_eigvalsh(const Tensor& self, std::string_view uplo = "L");

/// The eigenvalues of any square matrix, in no particular order, and eigenvectors of length 1 as
/// columns. Both are complex.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_eig(const Tensor& self);
[[nodiscard]] Tensor linalg_eigvals(const Tensor& self);

/// `u`, the k descending singular values `s`, and `vh`, for which `u @ diag(s) @ vh` is `a`. With
/// `full_matrices`, `u` and `vh` are square, and derivatives ignore all but k vectors of each.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a,
                                                            bool full_matrices = true);
[[nodiscard]] Tensor linalg_svdvals(const Tensor& a);

/// The older form, which gives `vh.mH()`. Without `compute_uv`, the vectors are zeros.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& self, bool some = true,
                                                     bool compute_uv = true);

}  // namespace strata

#pragma GCC visibility pop
