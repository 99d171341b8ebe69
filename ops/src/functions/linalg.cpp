// The C++ functions of solves and decompositions.
#include <strata/kernels/linalg.h>
#include <strata/kernels/linalg/low_level.h>

#include "functions/boxed_call.h"
#include "linalg/matrices.h"
#include "linalg/results.h"

namespace strata {

using linalg_ops::FourTensors;
using linalg_ops::ThreeTensors;
using linalg_ops::TwoTensors;

namespace {

/// PyTorch has drivers of the SVD only for CUDA.
const std::optional<std::string> no_svd_driver;

}  // namespace

Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left) {
  return call_boxed<"aten::linalg_solve">(a, b, left);
}
TwoTensors linalg_solve_ex(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  return call_boxed<"aten::linalg_solve_ex", TwoTensors>(a, b, left, check_errors);
}
Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                               bool unitriangular) {
  return call_boxed<"aten::linalg_solve_triangular">(a, b, upper, left, unitriangular);
}
TwoTensors triangular_solve(const Tensor& b, const Tensor& a, bool upper, bool transpose,
                            bool unitriangular) {
  return call_boxed<"aten::triangular_solve", TwoTensors>(b, a, upper, transpose, unitriangular);
}
Tensor linalg_tensorsolve(const Tensor& a, const Tensor& b, const std::optional<Dims>& dims) {
  return call_boxed<"aten::linalg_tensorsolve">(a, b, dims);
}
FourTensors linalg_lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                         std::string_view driver) {
  return call_boxed<"aten::linalg_lstsq", FourTensors>(a, b, rcond, driver);
}
Tensor linalg_inv(const Tensor& a) { return call_boxed<"aten::linalg_inv">(a); }
Tensor inverse(const Tensor& self) { return call_boxed<"aten::inverse">(self); }
TwoTensors linalg_inv_ex(const Tensor& a, bool check_errors) {
  return call_boxed<"aten::linalg_inv_ex", TwoTensors>(a, check_errors);
}
Tensor linalg_tensorinv(const Tensor& self, int64_t ind) {
  return call_boxed<"aten::linalg_tensorinv">(self, ind);
}
Tensor linalg_pinv(const Tensor& self, const RankOptions& options) {
  return call_boxed<"aten::linalg_pinv.atol_rtol_float">(self, options.atol, options.rtol,
                                                         options.hermitian);
}
Tensor linalg_pinv(const Tensor& self, const Tensor& atol, const Tensor& rtol, bool hermitian) {
  return call_boxed<"aten::linalg_pinv.atol_rtol_tensor">(self, atol, rtol, hermitian);
}
Tensor pinverse(const Tensor& self, double rcond) {
  return call_boxed<"aten::pinverse">(self, rcond);
}
Tensor linalg_matrix_rank(const Tensor& self, const RankOptions& options) {
  return call_boxed<"aten::linalg_matrix_rank.atol_rtol_float">(self, options.atol, options.rtol,
                                                                options.hermitian);
}
Tensor linalg_matrix_rank(const Tensor& self, const Tensor& atol, const Tensor& rtol,
                          bool hermitian) {
  return call_boxed<"aten::linalg_matrix_rank.atol_rtol_tensor">(self, atol, rtol, hermitian);
}
Tensor linalg_cond(const Tensor& self, const NormOrder& p) {
  return p.name ? call_boxed<"aten::linalg_cond.p_str">(self, *p.name)
                : call_boxed<"aten::linalg_cond">(self, p.number);
}
Tensor nuclear_norm(const Tensor& self, const Dims& dim, bool keepdim) {
  return call_boxed<"aten::nuclear_norm.dim">(self, dim, keepdim);
}
Tensor linalg_det(const Tensor& a) { return call_boxed<"aten::linalg_det">(a); }
Tensor det(const Tensor& self) { return call_boxed<"aten::det">(self); }
TwoTensors linalg_slogdet(const Tensor& a) {
  return call_boxed<"aten::linalg_slogdet", TwoTensors>(a);
}
TwoTensors slogdet(const Tensor& self) { return call_boxed<"aten::slogdet", TwoTensors>(self); }
Tensor logdet(const Tensor& self) { return call_boxed<"aten::logdet">(self); }
Tensor linalg_matrix_power(const Tensor& self, int64_t n) {
  return call_boxed<"aten::linalg_matrix_power">(self, n);
}
Tensor matrix_power(const Tensor& self, int64_t n) {
  return call_boxed<"aten::matrix_power">(self, n);
}
Tensor linalg_matrix_exp(const Tensor& self) { return call_boxed<"aten::linalg_matrix_exp">(self); }
Tensor matrix_exp(const Tensor& self) { return call_boxed<"aten::matrix_exp">(self); }
Tensor linalg_matrix_sqrth(const Tensor& self) {
  Tensor root = call_boxed<"aten::linalg_matrix_sqrth">(self);
  linalg_ops::keep_errors(root, "linalg_matrix_sqrth");
  return root;
}
Tensor linalg_vander(const Tensor& x, std::optional<SymInt> n) {
  return call_boxed<"aten::linalg_vander">(x, n);
}
Tensor vander(const Tensor& x, std::optional<int64_t> n, bool increasing) {
  return call_boxed<"aten::vander">(x, n, increasing);
}

Tensor linalg_cholesky(const Tensor& self, bool upper) {
  return call_boxed<"aten::linalg_cholesky">(self, upper);
}
Tensor cholesky(const Tensor& self, bool upper) {
  return call_boxed<"aten::cholesky">(self, upper);
}
TwoTensors linalg_cholesky_ex(const Tensor& self, bool upper, bool check_errors) {
  return call_boxed<"aten::linalg_cholesky_ex", TwoTensors>(self, upper, check_errors);
}
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  return call_boxed<"aten::cholesky_solve">(b, factor, upper);
}
Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  return call_boxed<"aten::cholesky_inverse">(factor, upper);
}
ThreeTensors linalg_lu(const Tensor& a) {
  return call_boxed<"aten::linalg_lu", ThreeTensors>(a, true);
}
TwoTensors linalg_lu_factor(const Tensor& a) {
  return call_boxed<"aten::linalg_lu_factor", TwoTensors>(a, true);
}
ThreeTensors linalg_lu_factor_ex(const Tensor& a, bool pivot, bool check_errors) {
  return call_boxed<"aten::linalg_lu_factor_ex", ThreeTensors>(a, pivot, check_errors);
}
ThreeTensors lu_unpack(const Tensor& lu, const Tensor& pivots, bool unpack_data,
                       bool unpack_pivots) {
  return call_boxed<"aten::lu_unpack", ThreeTensors>(lu, pivots, unpack_data, unpack_pivots);
}
Tensor linalg_lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left,
                       bool adjoint) {
  return call_boxed<"aten::linalg_lu_solve">(lu, pivots, b, left, adjoint);
}
Tensor lu_solve(const Tensor& b, const Tensor& lu, const Tensor& pivots) {
  return call_boxed<"aten::lu_solve">(b, lu, pivots);
}
TwoTensors linalg_ldl_factor(const Tensor& self, bool hermitian) {
  return call_boxed<"aten::linalg_ldl_factor", TwoTensors>(self, hermitian);
}
ThreeTensors linalg_ldl_factor_ex(const Tensor& self, bool hermitian, bool check_errors) {
  return call_boxed<"aten::linalg_ldl_factor_ex", ThreeTensors>(self, hermitian, check_errors);
}
Tensor linalg_ldl_solve(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian) {
  return call_boxed<"aten::linalg_ldl_solve">(ld, pivots, b, hermitian);
}
TwoTensors linalg_qr(const Tensor& a, std::string_view mode) {
  return call_boxed<"aten::linalg_qr", TwoTensors>(a, mode);
}
TwoTensors qr(const Tensor& self, bool some) {
  return call_boxed<"aten::qr", TwoTensors>(self, some);
}
TwoTensors geqrf(const Tensor& self) { return call_boxed<"aten::geqrf", TwoTensors>(self); }
Tensor linalg_householder_product(const Tensor& reflectors, const Tensor& tau) {
  return call_boxed<"aten::linalg_householder_product">(reflectors, tau);
}
Tensor orgqr(const Tensor& reflectors, const Tensor& tau) {
  return call_boxed<"aten::orgqr">(reflectors, tau);
}
Tensor ormqr(const Tensor& reflectors, const Tensor& tau, const Tensor& other, bool left,
             bool transpose) {
  return call_boxed<"aten::ormqr">(reflectors, tau, other, left, transpose);
}
TwoTensors linalg_polar(const Tensor& a) {
  TwoTensors factors = call_boxed<"aten::linalg_polar", TwoTensors>(a);
  linalg_ops::keep_errors(std::get<1>(factors), "linalg_polar");
  return factors;
}
TwoTensors linalg_eigh(const Tensor& self, std::string_view uplo) {
  return call_boxed<"aten::linalg_eigh", TwoTensors>(self, uplo);
}
Tensor linalg_eigvalsh(const Tensor& self, std::string_view uplo) {
  return call_boxed<"aten::linalg_eigvalsh">(self, uplo);
}
TwoTensors linalg_eig(const Tensor& self) {
  TwoTensors results = call_boxed<"aten::linalg_eig", TwoTensors>(self);
  linalg_ops::keep_errors(std::get<0>(results), "linalg_eig");
  return results;
}
Tensor linalg_eigvals(const Tensor& self) { return call_boxed<"aten::linalg_eigvals">(self); }
ThreeTensors linalg_svd(const Tensor& a, bool full_matrices) {
  return call_boxed<"aten::linalg_svd", ThreeTensors>(a, full_matrices, no_svd_driver);
}
Tensor linalg_svdvals(const Tensor& a) {
  return call_boxed<"aten::linalg_svdvals">(a, no_svd_driver);
}
ThreeTensors svd(const Tensor& self, bool some, bool compute_uv) {
  return call_boxed<"aten::svd", ThreeTensors>(self, some, compute_uv);
}

TwoTensors low_level::potrf(const Tensor& a, bool upper) {
  return call_boxed<"strata::potrf", TwoTensors>(a, upper);
}
ThreeTensors low_level::getrf(const Tensor& a) {
  return call_boxed<"strata::getrf", ThreeTensors>(a);
}
TwoTensors low_level::gesv(const Tensor& a, const Tensor& b) {
  return call_boxed<"strata::gesv", TwoTensors>(a, b);
}
Tensor low_level::trsm(const Tensor& a, const Tensor& b, bool upper, bool unitriangular) {
  return call_boxed<"strata::trsm">(a, b, upper, unitriangular);
}
ThreeTensors low_level::sytrf(const Tensor& a, bool hermitian) {
  return call_boxed<"strata::sytrf", ThreeTensors>(a, hermitian);
}
Tensor low_level::pivot_permutation(const Tensor& pivots, SymInt rows, bool inverse) {
  return call_boxed<"strata::pivot_permutation">(pivots, rows, inverse);
}
ThreeTensors low_level::least_squares(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                                      std::string_view driver) {
  return call_boxed<"strata::least_squares", ThreeTensors>(a, b, rcond, driver);
}
Tensor low_level::truncated_inverse(const Tensor& a, const Tensor& atol, const Tensor& rtol,
                                    bool hermitian) {
  return call_boxed<"strata::truncated_inverse">(a, atol, rtol, hermitian);
}
Tensor low_level::cofactor_matrix(const Tensor& a) {
  return call_boxed<"strata::cofactor_matrix">(a);
}
Tensor low_level::solve_lyapunov(const Tensor& a, const Tensor& b) {
  return call_boxed<"strata::solve_lyapunov">(a, b);
}
Tensor low_level::expm(const Tensor& a) { return call_boxed<"strata::expm">(a); }
Tensor low_level::matrix_exp_backward(const Tensor& self, const Tensor& grad) {
  return call_boxed<"aten::matrix_exp_backward">(self, grad);
}
void low_level::linalg_check_errors(const Tensor& info, std::string_view api_name, bool is_matrix) {
  call_boxed<"aten::_linalg_check_errors", void>(info, api_name, is_matrix);
}
TwoTensors low_level::linalg_eigh(const Tensor& a, std::string_view uplo, bool compute_v) {
  return call_boxed<"aten::_linalg_eigh", TwoTensors>(a, uplo, compute_v);
}
Tensor low_level::linalg_eigvals(const Tensor& self) {
  return call_boxed<"aten::_linalg_eigvals">(self);
}
ThreeTensors low_level::linalg_svd(const Tensor& a, bool full_matrices, bool compute_uv) {
  return call_boxed<"aten::_linalg_svd", ThreeTensors>(a, full_matrices, compute_uv, no_svd_driver);
}
ThreeTensors low_level::linalg_det(const Tensor& a) {
  return call_boxed<"aten::_linalg_det", ThreeTensors>(a);
}
FourTensors low_level::linalg_slogdet(const Tensor& a) {
  return call_boxed<"aten::_linalg_slogdet", FourTensors>(a);
}
FourTensors low_level::linalg_solve_ex(const Tensor& a, const Tensor& b, bool left,
                                       bool check_errors) {
  return call_boxed<"aten::_linalg_solve_ex", FourTensors>(a, b, left, check_errors);
}
ThreeTensors low_level::lu_with_info(const Tensor& self, bool pivot, bool check_errors) {
  return call_boxed<"aten::_lu_with_info", ThreeTensors>(self, pivot, check_errors);
}
Tensor low_level::cholesky_solve_helper(const Tensor& self, const Tensor& a, bool upper) {
  return call_boxed<"aten::_cholesky_solve_helper">(self, a, upper);
}

}  // namespace strata
