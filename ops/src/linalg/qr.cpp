// QR, and products with Householder reflectors.
#include <strata/kernels/joining.h>

#include "families/derived.h"
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

TwoSpecs qr_shape(const TensorSpec& a, const std::string& mode) {
  require_matrices({"A", a});
  if (mode != "reduced" && mode != "complete" && mode != "r") {
    throw ValueError("argument 'mode' is '{}', but must be 'reduced', 'complete' or 'r'", mode);
  }
  const SymInt k = mode == "complete" ? rows_of(a) : shorter_side(a);
  return {mode == "r" ? left_out(a.dtype) : column_major(in_batch_of(a, {rows_of(a), k}), a.dtype),
          column_major(in_batch_of(a, {k, columns_of(a)}), a.dtype)};
}

Kept kept_by_qr(Arguments args) {
  return args[1].as<std::string>() == "r" ? Kept{.arguments = {0}} : Kept{.results = {0, 1}};
}

/// The gradient of a matrix that is not wide.
Tensor narrow_qr_gradient(const Tensor& q, const Tensor& r, const Tensor& of_q,
                          const Tensor& of_r) {
  const Tensor products = triu(sum_of(of_r.defined() ? matmul(of_r, mH(r)) : Tensor(),
                                      of_q.defined() ? -matmul(mH(q), of_q) : Tensor()));
  const Tensor mirrored = hermitian_part(products + triu(products, 1));
  return over_adjoint(sum_of(matmul(q, mirrored), of_q), r);
}

/// The gradient of any matrix, from those of its reduced factors. One of these may be undefined.
Tensor reduced_qr_gradient(const Tensor& q, const Tensor& r, const Tensor& of_q,
                           const Tensor& of_r) {
  const SymInt m = q.sym_size(-2);
  const SymInt n = r.sym_size(-1);
  if (m >= n) {
    return narrow_qr_gradient(q, r, of_q, of_r);
  }
  // Beyond the leading square, `r` is `q.mH()` times the matrix.
  const Tensor of_all = of_r.defined() ? of_r : zeros_like(r);
  const Tensor of_rest = narrow(of_all, -1, m, n - m);
  const Tensor through_rest = matmul(q, matmul(narrow(r, -1, m, n - m), mH(of_rest)));
  const Tensor of_square = narrow_qr_gradient(q, narrow(r, -1, 0, m), sum_of(of_q, through_rest),
                                              narrow(of_all, -1, 0, m));
  return cat({of_square, matmul(q, of_rest)}, -1);
}

Gradients qr_derivative(const Backward& call) {
  const auto& mode = call.args[1].as<std::string>();
  const Tensor of_q = mode == "r" ? Tensor() : call.grads[0];
  const Tensor& of_r = call.grads[1];
  if (!of_q.defined() && !of_r.defined()) {
    return {Tensor()};
  }
  const auto [q, r] =
      mode == "r" ? linalg_qr(call.tensor(0)) : TwoTensors(call.results[0], call.results[1]);
  const SymInt m = rows_of(call.input);
  const SymInt n = columns_of(call.input);
  if (mode != "complete" || m <= n) {
    return {reduced_qr_gradient(q, r, of_q, of_r)};
  }
  if (of_q.defined() && !is_known(n == 0)) {
    throw ValueError(
        "argument 'mode' is 'complete', but for a matrix of {} by {} the last columns of Q are "
        "arbitrary and have no derivative; use 'reduced'",
        m, n);
  }
  return {of_r.defined() ? narrow_qr_gradient(narrow(q, -1, 0, n), narrow(r, -2, 0, n), {},
                                              narrow(of_r, -2, 0, n))
                         : Tensor()};
}

TwoSpecs geqrf_shape(const TensorSpec& self) {
  require_matrices({"self", self});
  return {column_major(self.shape, self.dtype),
          {in_batch_of(self, {shorter_side(self)}), self.dtype}};
}

/// The Householder vectors are the `l` in the LU of `1 - q`, and `tau` is the diagonal of its `u`.
Gradients geqrf_derivative(const Backward& call) {
  const Tensor& packed = call.results[0];
  const Tensor& tau = call.results[1];
  const SymInt m = packed.sym_size(-2);
  const SymInt k = tau.sym_size(-1);
  const auto left = [&](const Tensor& x) { return narrow(x, -1, 0, k); };
  const auto top = [&](const Tensor& x) { return narrow(x, -2, 0, k); };
  const Tensor q = linalg_householder_product(left(packed), tau);

  // A reflector of one row may have a `tau` of 0. Adding to that corner changes no derivative.
  const Tensor corner = to(arange(k, q.device()) == m - 1, q.dtype());
  const Tensor u = low_level::trsm(top(left(packed)), diag_embed(1 + corner) - top(q), false, true);
  const Tensor beneath = new_zeros(q, in_batch_of(q.spec(), {m - k, k}));
  const Tensor lu = tril(left(packed), -1) + cat({triu(u), beneath}, -2);

  const Tensor grad = call.grads[0].defined() ? call.grads[0] : zeros_like(packed);
  const Tensor of_tau =
      call.grads[1].defined() ? cat({diag_embed(call.grads[1]), beneath}, -2) : Tensor();
  const Tensor of_q = -unpivoted_lu_gradient(lu, sum_of(tril(left(grad), -1), of_tau));
  return {reduced_qr_gradient(q, triu(top(packed)), of_q, triu(top(grad)))};
}

/// `q @ x`, or `q.mH() @ x`, where `q` is the product of the reflectors `1 - tau * v @ v.mH()`.
/// Together they are `1 - v @ t @ v.mH()`, and the inverse of the triangle `t` is known. So this
/// takes three products and a solve, each of which has its derivatives.
Tensor reflect_at_once(const Tensor& v, const Tensor& tau, const Tensor& x, bool adjoint) {
  const Tensor scaled = as_column(adjoint ? conjugated(tau) : tau) * mH(v);
  return x - matmul(v, low_level::trsm(matmul(scaled, v), matmul(scaled, x), !adjoint, true));
}

/// The same in blocks, so that the products of the vectors with each other cost little.
Tensor reflect(const Tensor& packed, const Tensor& tau, Tensor x, bool adjoint) {
  constexpr int64_t block = 64;
  const SymInt count = tau.sym_size(-1);
  const Tensor v = tril(narrow(packed, -1, 0, count), -1) +
                   eye(packed.sym_size(-2), count, {packed.dtype(), packed.device()});
  if (count.is_symbolic() || count.guard() <= block) {
    return reflect_at_once(v, tau, x, adjoint);
  }
  const std::vector<Tensor> vectors = split(v, block, -1);
  const std::vector<Tensor> factors = split(tau, block, -1);
  for (size_t step = 0; step < vectors.size(); ++step) {
    const size_t i = adjoint ? step : vectors.size() - 1 - step;
    x = reflect_at_once(vectors[i], factors[i], x, adjoint);
  }
  return x;
}

Tensor householder_product_composite(const Tensor& input, const Tensor& tau) {
  require_not_wide({"input", input.spec()});
  require_same_dtype({"input", input.spec()}, {"tau", tau.spec()});
  if (tau.dim() == 0 || !expect(tau.sym_size(-1) <= input.sym_size(-1))) {
    throw ShapeError(
        "argument 'tau' has shape {}, but must hold at most {} factors for each matrix",
        tau.sym_sizes(), input.sym_size(-1));
  }
  require_shape({"tau", tau.spec()}, in_batch_of(input.spec(), {tau.sym_size(-1)}));
  return in_column_major(
      reflect(input, tau,
              eye(input.sym_size(-2), input.sym_size(-1), {input.dtype(), input.device()}), false));
}

Tensor ormqr_composite(const Tensor& self, const Tensor& tau, const Tensor& other, bool left,
                       bool transpose) {
  const NamedSpec packed{"self", self.spec()};
  require_matrices(packed);
  require_matrices({"input3", other.spec()});
  require_same_dtype(packed, {"input2", tau.spec()});
  require_same_dtype(packed, {"input3", other.spec()});
  require_shape({"input2", tau.spec()}, in_batch_of(self.spec(), {shorter_side(self.spec())}));
  const SymInt m = self.sym_size(-2);
  require_shape(
      {"input3", other.spec()},
      in_batch_of(self.spec(), left ? Shape{m, other.sym_size(-1)} : Shape{other.sym_size(-2), m}));
  return in_column_major(left ? reflect(self, tau, other, transpose)
                              : mH(reflect(self, tau, mH(other), !transpose)));
}

}  // namespace

void define_qr(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(
      define_wide(aten, "linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)")
          .shape(qr_shape)
          .batch(batch_stacked),
      kept_by_qr, qr_derivative);
  define_wide(aten, "qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)")
      .composite([](const Tensor& self, bool some) {
        return linalg_qr(self, some ? "reduced" : "complete");
      });
  add_derivative(define_wide(aten, "geqrf(Tensor self) -> (Tensor a, Tensor tau)")
                     .shape(geqrf_shape)
                     .batch(batch_stacked),
                 Kept{.results = {0, 1}}, geqrf_derivative);
  define_wide(aten, "linalg_householder_product(Tensor input, Tensor tau) -> Tensor")
      .composite(householder_product_composite);
  define_forwarder(aten, "orgqr(Tensor self, Tensor input2) -> Tensor",
                   "linalg_householder_product");
  define_wide(aten,
              "ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool "
              "transpose=False) -> Tensor")
      .composite(ormqr_composite);
}

}  // namespace strata::linalg_ops
