#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/decompositions.h>
#include <strata/kernels/norms.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#pragma GCC visibility push(default)

// Solves, inverses, determinants and functions of matrices.
//
// A matrix is the last two dimensions of a tensor of float32, float64, complex64 or complex128. The
// dimensions before them are a batch, and the batches of two arguments broadcast. A matrix that
// has no answer throws ValueError, which gives its place in the batch. An `_ex` form instead gives
// `info`: an int32 for each matrix, which is 0 or else the column that failed, counted from 1.
namespace strata {

/// The `x` for which `a @ x` is `b`, or without `left`, `x @ a`. `b` is taken for vectors if it has
/// one dimension, or the shape of `a` without its last.
[[nodiscard]] Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left = true);
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_solve_ex(const Tensor& a, const Tensor& b,
                                                         bool left = true,
                                                         bool check_errors = false);

/// The same for matrices `b`, reading one triangle of `a`. With `unitriangular` its diagonal counts
/// as ones. A zero on the diagonal is no error, and gives infinities or NaNs.
[[nodiscard]] Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper,
                                             bool left = true, bool unitriangular = false);

/// The older form, which has `b` first and also gives a copy of `a`.
[[nodiscard]] std::tuple<Tensor, Tensor> triangular_solve(const Tensor& b, const Tensor& a,
                                                          bool upper = true, bool transpose = false,
                                                          bool unitriangular = false);

/// The `x` for which `tensordot(a, x, x.dim())` is `b`, once `dims` of `a` are moved to its end.
[[nodiscard]] Tensor linalg_tensorsolve(const Tensor& a, const Tensor& b,
                                        const std::optional<Dims>& dims = std::nullopt);

/// The solution, residuals, rank and singular values of a problem of least squares. Where several
/// solutions fit, it is the shortest. Singular values up to `rcond` times the largest count as 0.
///
/// `driver` is "gelsy", "gelsd" or "gelss", or "gels" for matrices of full rank. A result that it
/// does not give is empty: "gels" has no rank, and only "gelsd" and "gelss" have singular values.
/// The squared residuals need more rows than columns, full rank, and a driver other than "gelsy".
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(
    const Tensor& a, const Tensor& b, std::optional<double> rcond = std::nullopt,
    std::string_view driver = "gelsy");

/// The inverse. To multiply by it, `linalg_solve` is faster and more accurate.
[[nodiscard]] Tensor linalg_inv(const Tensor& a);
[[nodiscard]] Tensor inverse(const Tensor& self);
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_inv_ex(const Tensor& a, bool check_errors = false);

/// The inverse of `self` as a matrix whose rows are its first `ind` dimensions.
[[nodiscard]] Tensor linalg_tensorinv(const Tensor& self, int64_t ind = 2);

/// Singular values up to `max(atol, rtol * largest)` count as 0. Without a positive `atol`, `rtol`
/// defaults to the dtype's epsilon times the longer side.
struct RankOptions {
  std::optional<double> atol = std::nullopt;
  std::optional<double> rtol = std::nullopt;
  /// Whether the matrix is Hermitian, so that only its lower triangle is read.
  bool hermitian = false;
};

/// The Moore-Penrose pseudoinverse. Tolerances in tensors broadcast with the batch, and may be
/// undefined.
[[nodiscard]] Tensor linalg_pinv(const Tensor& self, const RankOptions& options = {});
[[nodiscard]] Tensor linalg_pinv(const Tensor& self, const Tensor& atol, const Tensor& rtol,
                                 bool hermitian = false);
[[nodiscard]] Tensor pinverse(const Tensor& self, double rcond = 1e-15);

/// How many singular values do not count as 0, as int64.
[[nodiscard]] Tensor linalg_matrix_rank(const Tensor& self, const RankOptions& options = {});
[[nodiscard]] Tensor linalg_matrix_rank(const Tensor& self, const Tensor& atol, const Tensor& rtol,
                                        bool hermitian = false);

/// `norm(self) * norm(inverse)`, for an order of `linalg_matrix_norm`. The default is 2. Only 2 and
/// -2 take matrices that are not square.
[[nodiscard]] Tensor linalg_cond(const Tensor& self, const NormOrder& p = {});

/// The sum of the singular values.
[[nodiscard]] Tensor nuclear_norm(const Tensor& self, const Dims& dim = {-2, -1},
                                  bool keepdim = false);

/// The determinant. Its first two derivatives hold at singular matrices too.
[[nodiscard]] Tensor linalg_det(const Tensor& a);
[[nodiscard]] Tensor det(const Tensor& self);

/// The determinant's `sgn`, and the logarithm of its absolute value, which does not overflow.
[[nodiscard]] std::tuple<Tensor, Tensor> linalg_slogdet(const Tensor& a);
[[nodiscard]] std::tuple<Tensor, Tensor> slogdet(const Tensor& self);

/// Its logarithm, which is NaN for a negative real one.
[[nodiscard]] Tensor logdet(const Tensor& self);

/// The product of `n` factors `self`, which may be of integers, or of `-n` inverses.
[[nodiscard]] Tensor linalg_matrix_power(const Tensor& self, int64_t n);
[[nodiscard]] Tensor matrix_power(const Tensor& self, int64_t n);

/// The matrix exponential. It also takes the half types.
[[nodiscard]] Tensor linalg_matrix_exp(const Tensor& self);
[[nodiscard]] Tensor matrix_exp(const Tensor& self);

/// The Hermitian square root of a positive definite matrix, of which the lower triangle is read.
/// Negative eigenvalues count as 0.
[[nodiscard]] Tensor linalg_matrix_sqrth(const Tensor& self);

/// The powers 0 to `n - 1` of each element, along a new last dimension. `n` defaults to the length
/// of the last, and is at least 2. Integers give int64.
[[nodiscard]] Tensor linalg_vander(const Tensor& x, std::optional<SymInt> n = std::nullopt);

/// The older form, for one vector. By default the highest power comes first.
[[nodiscard]] Tensor vander(const Tensor& x, std::optional<int64_t> n = std::nullopt,
                            bool increasing = false);

}  // namespace strata

#pragma GCC visibility pop
