// The Cholesky factorisation, and what reuses it.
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
  return in_column_major(matmul(mH(root), root));
}

}  // namespace

void define_cholesky(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(define_wide(libs.strata, "potrf(Tensor A, bool upper) -> (Tensor L, Tensor info)")
                     .shape(potrf_shape)
                     .batch(batch_stacked),
                 Kept{.results = {0}}, potrf_derivative);
  define_checking(aten, "linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor")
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
  define_checking(aten, "cholesky_inverse(Tensor self, bool upper=False) -> Tensor")
      .composite(cholesky_inverse_composite);
}

}  // namespace strata::linalg_ops
