// The square root and the polar decomposition. Their derivatives solve a Lyapunov equation, and so
// hold where values repeat, as those of the eigenvectors or singular vectors beneath them do not.
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"
#include "support/precision.h"

namespace strata::linalg_ops {
namespace {

/// `v @ diag(values) @ v.mH()`, made exactly Hermitian. Small elements come of cancellation here,
/// so the kernels work in double precision.
Tensor from_spectrum(const Tensor& values, const Tensor& v) {
  return hermitian_part(matmul(v * as_row(values), mH(v)));
}

TensorSpec lyapunov_shape(const TensorSpec& a, const TensorSpec& b) {
  require_square({"B", b});
  return {check_system({"A", a}, {"B", b}), a.dtype};
}

void lyapunov_kernel(const Tensor& a, const Tensor& b, Tensor& out) {
  const auto [values, v] = linalg_eigh(hermitian_part(a));
  const Tensor in_basis = matmul(matmul(mH(v), b), v) / (as_row(values) + as_column(values));
  copy_(out, matmul(matmul(v, in_basis), mH(v)));
}

Gradients lyapunov_derivative(const Backward& call) {
  const Tensor of_b = low_level::solve_lyapunov(call.tensor(0), call.grads[0]);
  const Tensor flipped = mH(call.results[0]);
  return {call.needs[0] ? -hermitian_part(matmul(of_b, flipped) + matmul(flipped, of_b)) : Tensor(),
          of_b};
}

TensorSpec sqrth_shape(const TensorSpec& self) {
  require_square({"self", self});
  return {self.shape, self.dtype};
}

void sqrth_kernel(const Tensor& self, Tensor& out) {
  const auto [values, v] = linalg_eigh(to_double(self));
  copy_(out, from_spectrum(sqrt(clamp_min(values, 0)), v));
}

Gradients sqrth_derivative(const Backward& call) {
  return {low_level::solve_lyapunov(call.results[0], hermitian_part(call.grads[0]))};
}

TwoSpecs polar_shape(const TensorSpec& a) {
  require_not_wide({"A", a});
  return {{a.shape, a.dtype}, {in_batch_of(a, {columns_of(a), columns_of(a)}), a.dtype}};
}

void polar_kernel(const Tensor& a, Tensor& unitary, Tensor& hermitian) {
  const auto [u, s, vh] = linalg_svd(to_double(a), false);
  copy_(unitary, matmul(u, vh));
  copy_(hermitian, from_spectrum(s, mH(vh)));
}

/// Within its span, `u` turns by the skew `w` for which `w @ h + h @ w` is twice the skew part of
/// `u.mH() @ da`. Then `dh` is `u.mH() @ da - w @ h`.
Gradients polar_derivative(const Backward& call) {
  const Tensor& u = call.results[0];
  const Tensor& h = call.results[1];
  const Tensor& of_u = call.grads[0];
  const Tensor of_h = call.grads[1].defined() ? hermitian_part(call.grads[1]) : Tensor();
  const Tensor within = of_u.defined() ? matmul(mH(u), of_u) : Tensor();
  const Tensor of_turn = sum_of(within, of_h.defined() ? -matmul(of_h, h) : Tensor());
  const Tensor grad = matmul(u, sum_of(of_h, low_level::solve_lyapunov(h, of_turn - mH(of_turn))));
  if (!of_u.defined() || rows_of(call.input) == columns_of(call.input)) {
    return {grad};
  }
  return {grad + mH(std::get<0>(low_level::gesv(h, mH(of_u - matmul(u, within)))))};
}

}  // namespace

void define_square_roots(Builtins& libs) {
  add_derivative(define_wide(libs.strata, "solve_lyapunov(Tensor A, Tensor B) -> Tensor")
                     .shape(lyapunov_shape)
                     .default_kernel(lyapunov_kernel)
                     .batch(batch_system),
                 Kept{{0}, {0}}, lyapunov_derivative);
  add_derivative(define_wide(libs.aten, "linalg_matrix_sqrth(Tensor self) -> Tensor")
                     .shape(sqrth_shape)
                     .default_kernel(sqrth_kernel)
                     .batch(batch_stacked),
                 Kept{.results = {0}}, sqrth_derivative);
  add_derivative(define_wide(libs.aten, "linalg_polar(Tensor A) -> (Tensor U, Tensor H)")
                     .shape(polar_shape)
                     .default_kernel(polar_kernel)
                     .batch(batch_stacked),
                 Kept{.results = {0, 1}}, polar_derivative);
}

}  // namespace strata::linalg_ops
