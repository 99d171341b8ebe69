// The factorisations of symmetric matrices: Cholesky and LDL.
#include <strata/kernels/cumulative.h>

#include "families/derived.h"
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

TwoSpecs potrf_shape(const TensorSpec& a) {
  require_square({"A", a});
  return {column_major(a.shape, a.dtype), info_for(a)};
}

// As in PyTorch, the matrix is taken to vary as a Hermitian one, though only a triangle is read.
Gradients potrf_derivative(const Backward& call) {
  const auto as_lower = [&](const Tensor& x) { return call.flag(1) ? mH(x) : x; };
  const Tensor l = as_lower(call.results[0]);
  const Tensor products = tril(matmul(mH(l), as_lower(call.grads[0])));
  const Tensor mirrored = (products + mH(tril(products, -1))) * 0.5;
  return {linalg_solve_triangular(l, low_level::trsm(mH(l), mirrored, true, false), false, false)};
}

TwoTensors cholesky_ex_composite(const Tensor& self, bool upper, bool check_errors) {
  require_square({"self", self.spec()});
  const auto [factor, info] = low_level::potrf(self, upper);
  if (check_errors) {
    check_info(info, "linalg_cholesky");
  }
  return {factor, info};
}

Tensor cholesky_composite(const Tensor& self, bool upper) {
  return std::get<0>(cholesky_ex_composite(self, upper, true));
}

Tensor cholesky_solve_composite(const Tensor& self, const Tensor& factor, bool upper) {
  check_system({"input2", factor.spec()}, {"self", self.spec()});
  const Tensor flipped = mH(factor);
  const Tensor halfway = low_level::trsm(upper ? flipped : factor, self, false, false);
  return low_level::trsm(upper ? factor : flipped, halfway, true, false);
}

Tensor cholesky_inverse_composite(const Tensor& self, bool upper) {
  require_square({"self", self.spec()});
  // Counts the elements of the diagonal up to its first 0, if it has one.
  const Tensor is_past_zero = cumsum(diagonals(self) == 0, -1) > 0;
  check_info(to(where(any(is_past_zero, -1), sum(~is_past_zero, -1) + 1, 0), DType::int32),
             "cholesky_inverse");
  const Tensor root = low_level::trsm(upper ? mH(self) : self, identity_for(self), false, false);
  return matmul(mH(root), root);
}

ThreeSpecs sytrf_shape(const TensorSpec& a) {
  require_square({"A", a});
  return {column_major(a.shape, a.dtype), {all_but_last(a.shape, 1), DType::int32}, info_for(a)};
}

ThreeTensors ldl_factor_ex_composite(const Tensor& self, bool hermitian, bool check_errors) {
  require_square({"self", self.spec()});
  ThreeTensors results = low_level::sytrf(self, hermitian);
  if (check_errors) {
    check_info(std::get<2>(results), "linalg_ldl_factor");
  }
  return results;
}

TwoTensors ldl_factor_composite(const Tensor& self, bool hermitian) {
  const auto [ld, pivots, info] = ldl_factor_ex_composite(self, hermitian, true);
  return {ld, pivots};
}

TensorSpec sytrs_shape(const TensorSpec& ld, const TensorSpec& pivots, const TensorSpec& b) {
  check_system({"LD", ld}, {"B", b});
  require_shape({"B", b}, in_batch_of(ld, {rows_of(b), columns_of(b)}));
  require_pivots({"pivots", pivots}, ld);
  return column_major(b.shape, b.dtype);
}

Tensor ldl_solve_composite(const Tensor& ld, const Tensor& pivots, const Tensor& b,
                           bool hermitian) {
  const Shape shape = check_system({"LD", ld.spec()}, {"B", b.spec()});
  // The clamp keeps a huge pivot out of range.
  const Tensor rows =
      pivots.dtype() == DType::int64 ? clamp(pivots, -INT32_MAX, INT32_MAX) : pivots;
  const bool is_integer = !is_inexact(rows.dtype()) && rows.dtype() != DType::boolean;
  const Tensor narrowed = is_integer ? to(rows, DType::int32) : rows;
  require_pivots({"pivots", narrowed.spec()}, ld.spec());
  const Shape each_row = all_but_last(shape, 1);
  return low_level::sytrs(expand(ld, joined(each_row, {ld.sym_size(-1)})),
                          expand(narrowed, each_row), expand(b, shape), hermitian);
}

void define_ldl(Builtins& libs) {
  refuse_derivative(
      define_wide(libs.strata,
                  "sytrf(Tensor A, bool hermitian) -> (Tensor LD, Tensor pivots, Tensor info)")
          .shape(sytrf_shape)
          .batch(batch_stacked),
      "linalg_solve");
  refuse_derivative(
      define_wide(libs.strata,
                  "sytrs(Tensor LD, Tensor pivots, Tensor B, bool hermitian) -> Tensor")
          .shape(sytrs_shape)
          .batch(batch_stacked),
      "linalg_solve");
  define_wide(
      libs.aten,
      "linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)")
      .composite(ldl_factor_composite);
  define_wide(libs.aten,
              "linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) "
              "-> (Tensor LD, Tensor pivots, Tensor info)")
      .composite(ldl_factor_ex_composite);
  define_wide(libs.aten,
              "linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> "
              "Tensor")
      .composite(ldl_solve_composite);
}

}  // namespace

void define_cholesky(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(define_wide(libs.strata, "potrf(Tensor A, bool upper) -> (Tensor L, Tensor info)")
                     .shape(potrf_shape)
                     .batch(batch_stacked),
                 Kept{.results = {0}}, potrf_derivative);
  define_wide(aten, "linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor")
      .composite(cholesky_composite);
  define_wide(aten,
              "linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> "
              "(Tensor L, Tensor info)")
      .composite(cholesky_ex_composite);
  define_forwarder(aten, "cholesky(Tensor self, bool upper=False) -> Tensor", "linalg_cholesky");
  define_wide(aten, "cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor")
      .composite(cholesky_solve_composite);
  define_forwarder(aten, "_cholesky_solve_helper(Tensor self, Tensor A, bool upper) -> Tensor",
                   "cholesky_solve");
  define_wide(aten, "cholesky_inverse(Tensor self, bool upper=False) -> Tensor")
      .composite(cholesky_inverse_composite);
  define_ldl(libs);
}

}  // namespace strata::linalg_ops
