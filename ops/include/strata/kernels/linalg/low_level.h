#pragma once

#include <strata/core/tensor.h>

#include <optional>
#include <string_view>
#include <tuple>

#pragma GCC visibility push(default)

// The low-level operators of linear algebra; see <strata/kernels/low_level.h>. Those with a name of
// LAPACK's do what that routine does, but on batches, and without writing to their arguments.
namespace strata::low_level {

[[nodiscard]] std::tuple<Tensor, Tensor> potrf(const Tensor& a, bool upper);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> getrf(const Tensor& a);
[[nodiscard]] std::tuple<Tensor, Tensor> gesv(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor trsm(const Tensor& a, const Tensor& b, bool upper, bool unitriangular);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> sytrf(const Tensor& a, bool hermitian);

/// For each row of `l @ u`, the row of the factored matrix that it is. Or the inverse of that.
[[nodiscard]] Tensor pivot_permutation(const Tensor& pivots, SymInt rows, bool inverse);

/// The solution, rank and singular values of `linalg_lstsq`, for matrices with one batch.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> least_squares(const Tensor& a, const Tensor& b,
                                                               std::optional<double> rcond,
                                                               std::string_view driver);

/// `linalg_pinv`, with tolerances of float64 in the shape of the batch.
[[nodiscard]] Tensor truncated_inverse(const Tensor& a, const Tensor& atol, const Tensor& rtol,
                                       bool hermitian);

/// The derivative of the determinant.
[[nodiscard]] Tensor cofactor_matrix(const Tensor& a);

/// The `x` for which `h @ x + x @ h` is `b`, where `h` is the Hermitian part of `a`.
[[nodiscard]] Tensor solve_lyapunov(const Tensor& a, const Tensor& b);

/// `linalg_matrix_exp`, without the half types.
[[nodiscard]] Tensor expm(const Tensor& a);
[[nodiscard]] Tensor matrix_exp_backward(const Tensor& self, const Tensor& grad);

/// Throws ValueError unless all of `info` is 0. `api_name` is the function that gave it.
void linalg_check_errors(const Tensor& info, std::string_view api_name, bool is_matrix);

[[nodiscard]] std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& a, std::string_view uplo = "L",
                                                     bool compute_v = true);
[[nodiscard]] Tensor linalg_eigvals(const Tensor& self);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a,
                                                            bool full_matrices = false,
                                                            bool compute_uv = true);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> linalg_det(const Tensor& a);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_slogdet(const Tensor& a);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_solve_ex(const Tensor& a,
                                                                         const Tensor& b,
                                                                         bool left = true,
                                                                         bool check_errors = false);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> lu_with_info(const Tensor& self, bool pivot = true,
                                                              bool check_errors = true);
[[nodiscard]] Tensor cholesky_solve_helper(const Tensor& self, const Tensor& a, bool upper);

}  // namespace strata::low_level

#pragma GCC visibility pop
