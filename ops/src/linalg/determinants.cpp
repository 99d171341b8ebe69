// Determinants, and their derivatives.
#include <strata/kernels/cumulative.h>
#include <strata/kernels/joining.h>

#include <cmath>
#include <limits>

#include "families/derived.h"
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"
#include "linalg/vector_derivatives.h"

namespace strata::linalg_ops {
namespace {

/// The diagonal of LU's `u`, and the determinant of its permutation.
TwoTensors pivots_and_parity(const Tensor& a) {
  const auto [lu, pivots, info] = low_level::getrf(a);
  const Tensor unmoved = arange(1, a.size(-1) + 1, 1, {DType::int32, a.device()});
  return {diagonals(lu), to(1 - (2 * (sum(pivots != unmoved, -1) & 1)), a.dtype())};
}

TensorSpec det_shape(const TensorSpec& a) {
  require_square({"A", a});
  return {in_batch_of(a), a.dtype};
}

void det_kernel(const Tensor& a, Tensor& out) {
  const auto [pivots, parity] = pivots_and_parity(a);
  copy_(out, prod(pivots, -1) * parity);
}

Gradients det_derivative(const Backward& call) {
  return {as_factors(call.grads[0]) * low_level::cofactor_matrix(call.tensor(0))};
}

/// For each element, the product of the others in its row. It does not divide, so any may be 0.
Tensor products_of_others(const Tensor& x) {
  const Tensor one = new_ones(x, joined(all_but_last(x.sym_sizes(), 1), {1}));
  const auto of_earlier = [&](const Tensor& row) {
    return cumprod(narrow(cat({one, row}, -1), -1, 0, x.sym_size(-1)), -1);
  };
  return of_earlier(x) * flip(of_earlier(flip(x, {-1})), {-1});
}

/// The SVD turns questions about a determinant into those about a diagonal matrix.
struct Diagonalized {
  explicit Diagonalized(const Tensor& a) { std::tie(u, s, vh) = low_level::linalg_svd(a); }

  /// A derivative by the elements of `diag(s)`, as one by those of the matrix.
  [[nodiscard]] Tensor restored(const Tensor& x) const {
    return as_factors(linalg_det(u) * linalg_det(vh)) *
           matmul(matmul(conjugated(u), to(x, u.dtype())), conjugated(vh));
  }

  Tensor u;
  Tensor s;
  Tensor vh;
};

Tensor is_finite_matrix(const Tensor& x) { return all(isfinite(x), Dims{-2, -1}, true); }

Tensor underflows(const Tensor& x) {
  return abs(x) < (to_real(x.dtype()) == DType::float64 ? std::numeric_limits<double>::min()
                                                        : std::numeric_limits<float>::min());
}

/// `det * inverse.mT()` is accurate however near the matrix is to a singular one, as long as
/// neither factor is out of range.
void cofactor_kernel(const Tensor& a, Tensor& out) {
  const Tensor determinant = as_factors(linalg_det(a));
  copy_(out, determinant * mT(std::get<0>(linalg_inv_ex(a))));
  const Tensor needs_svd = is_finite_matrix(a) & (underflows(determinant) | ~is_finite_matrix(out));
  if (any(needs_svd).item<bool>()) {
    const Diagonalized d(where(needs_svd, a, 0));
    copy_(out, where(needs_svd, d.restored(diag_embed(products_of_others(d.s))), out));
  }
}

/// The Hessian of the determinant, which is symmetric, times the gradient. At a diagonal matrix it
/// joins two rows and columns i and j, by the product of the other elements of the diagonal.
Tensor hessian_by_svd(const Tensor& a, const Tensor& of_cofactors) {
  Diagonalized d(a);
  if (is_complex(a.dtype()) && !guard_or_false(a.sym_size(-1) == 0)) {
    // The phases of a pair of vectors vary as 1 over their value. The terms cancel here, but what
    // is left of them is noise if the value is.
    const Tensor s = as_row(detach(d.s));
    const Tensor is_noise = s <= rounding_of(a.dtype()) * amax(s, -1, true);
    d.u = detach(d.u) + nan_unless_zero(d.u - detach(d.u), is_noise);
  }
  const Tensor is_diagonal = identity_for(d.u, DType::boolean);
  const Tensor pairs =
      where(is_diagonal, 0, products_of_others(where(is_diagonal, 1, as_row(d.s))));
  const Tensor grad = matmul(matmul(mH(d.u), of_cofactors), mH(d.vh));
  return d.restored(diag_embed(sum(pairs * as_row(diagonals(grad)), -1)) - (pairs * mT(grad)));
}

/// The same for a regular matrix. Its own derivatives hold where singular values repeat.
Tensor hessian_by_inverse(const Tensor& a, const Tensor& of_cofactors) {
  const Tensor flipped = mT(std::get<0>(linalg_inv_ex(a)));
  const Tensor cofactors = as_factors(linalg_det(a)) * flipped;
  return (sum(flipped * of_cofactors, Dims{-2, -1}, true) * cofactors) -
         matmul(cofactors, matmul(mT(of_cofactors), flipped));
}

/// With the inverse, each order of derivative loses a factor of the condition number to
/// cancellation. A matrix that is not finite takes that way too, which gives NaNs.
Tensor suits_inverse(const Tensor& a) {
  const Tensor is_finite = is_finite_matrix(a);
  if (guard_or_false(a.sym_size(-1) <= 1)) {
    return ~is_finite;
  }
  const Tensor s = as_row(std::get<1>(low_level::linalg_svd(where(is_finite, a, 0), false, false)));
  const Tensor is_regular =
      amin(s, -1, true) > std::pow(epsilon_of(a.dtype()), 0.25) * amax(s, -1, true);
  const Tensor determinant = as_factors(linalg_det(a));
  return ~is_finite | (is_regular & isfinite(determinant) & ~underflows(determinant));
}

/// Each way is given a harmless matrix in place of those that take the other.
Gradients cofactor_derivative(const Backward& call) {
  const Tensor& a = call.tensor(0);
  const Tensor& grad = call.grads[0];
  const Tensor by_inverse = suits_inverse(detach(a));
  const Tensor steps = cumsum(new_ones(a, {a.sym_size(-1)}, to_real(a.dtype())), 0);
  const Tensor harmless = to(diag_embed(0.5 + (steps / a.sym_size(-1))), a.dtype());
  return {where(by_inverse,
                hessian_by_inverse(where(by_inverse, a, harmless), where(by_inverse, grad, 0)),
                hessian_by_svd(where(by_inverse, harmless, a), where(by_inverse, 0, grad)))};
}

TwoSpecs slogdet_shape(const TensorSpec& a) {
  const TensorSpec sign = det_shape(a);
  return {sign, {sign.shape, to_real(a.dtype)}};
}

void slogdet_kernel(const Tensor& a, Tensor& sign, Tensor& logarithm) {
  const auto [pivots, parity] = pivots_and_parity(a);
  copy_(sign, prod(sgn(pivots), -1) * parity);
  copy_(logarithm, sum(log(abs(pivots)), -1));
}

/// The two results are the phase and the real part of one complex logarithm.
Gradients slogdet_derivative(const Backward& call) {
  Tensor grad = call.grads[1];
  if (is_complex(call.input.dtype) && call.grads[0].defined()) {
    const Tensor of_phase = imag(call.grads[0] * conj(call.results[0]));
    grad = complex(grad.defined() ? grad : zeros_like(of_phase), of_phase);
  }
  return {grad.defined() ? as_factors(grad) * mH(std::get<0>(linalg_inv_ex(call.tensor(0))))
                         : Tensor()};
}

Tensor logdet_composite(const Tensor& self) {
  require_square({"self", self.spec()});
  const auto [sign, logarithm] = linalg_slogdet(self);
  return is_complex(self.dtype())
             ? complex(logarithm, angle(sign))
             : where(sign < 0, std::numeric_limits<double>::quiet_NaN(), logarithm);
}

ThreeTensors det_with_factors(const Tensor& a) {
  const Tensor determinant = linalg_det(a);
  const auto [lu, pivots, info] = low_level::getrf(detach(a));
  return {determinant, lu, pivots};
}

FourTensors slogdet_with_factors(const Tensor& a) {
  const auto [sign, logarithm] = linalg_slogdet(a);
  const auto [lu, pivots, info] = low_level::getrf(detach(a));
  return {sign, logarithm, lu, pivots};
}

}  // namespace

void define_determinants(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(define_wide(aten, "linalg_det(Tensor A) -> Tensor")
                     .shape(det_shape)
                     .default_kernel(det_kernel)
                     .tag(Tag::holomorphic)
                     .batch(batch_stacked),
                 Kept{{0}}, det_derivative);
  add_derivative(define_wide(libs.strata, "cofactor_matrix(Tensor A) -> Tensor")
                     .shape(like_square)
                     .default_kernel(cofactor_kernel)
                     .tag(Tag::holomorphic)
                     .batch(batch_stacked),
                 Kept{{0}}, cofactor_derivative);
  add_derivative(define_wide(aten, "linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)")
                     .shape(slogdet_shape)
                     .default_kernel(slogdet_kernel)
                     .batch(batch_stacked),
                 Kept{{0}, {0}}, slogdet_derivative);
  define_forwarder(aten, "det(Tensor self) -> Tensor", "linalg_det");
  define_forwarder(aten, "slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)",
                   "linalg_slogdet");
  define_wide(aten, "logdet(Tensor self) -> Tensor").composite(logdet_composite);
  define_wide(aten, "_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)")
      .composite(det_with_factors);
  define_wide(
      aten,
      "_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)")
      .composite(slogdet_with_factors);
}

}  // namespace strata::linalg_ops
