// Eigenvalues and eigenvectors. A call without the vectors computes them if it is differentiated.
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"
#include "linalg/vector_derivatives.h"

namespace strata::linalg_ops {
namespace {

TwoSpecs eigh_shape(const TensorSpec& a, const std::string& uplo, bool compute_v) {
  require_square({"A", a});
  if (uplo != "L" && uplo != "U" && uplo != "l" && uplo != "u") {
    throw ValueError("argument 'UPLO' is '{}', but must be 'L' or 'U'", uplo);
  }
  return {{all_but_last(a.shape, 1), to_real(a.dtype)},
          compute_v ? column_major(a.shape, a.dtype) : left_out(a.dtype)};
}

/// The inner products of the vectors `v` with their gradients, which must not depend on a phase.
Tensor products_with(const Tensor& v, const Tensor& grad, std::string_view of) {
  Tensor products = matmul(mH(v), grad);
  if (is_complex(v.dtype())) {
    check_phases(products, size_of_gradient(grad, products), of);
  }
  return products;
}

Kept kept_by_eigh(Arguments args) {
  return args[2].as<bool>() ? Kept{.results = {0, 1}} : Kept{.arguments = {0}};
}

// As in PyTorch, the matrix is taken to vary as a Hermitian one, though only a triangle is read.
Gradients eigh_derivative(const Backward& call) {
  const Tensor& of_values = call.grads[0];
  const Tensor v =
      call.flag(2)
          ? call.results[1]
          : std::get<1>(low_level::linalg_eigh(call.tensor(0), call.args[1].as<std::string>()));
  Tensor left = of_values.defined() ? v * as_row(of_values) : Tensor();
  if (call.flag(2) && call.grads[1].defined()) {
    const Tensor& values = call.results[0];
    const Tensor products = spoiled_at_ties(products_with(v, call.grads[1], "linalg_eigh"), values);
    left = sum_of(left, matmul(v, over_gaps((products - mH(products)) * 0.5, values)));
  }
  return {left.defined() ? matmul(left, mH(v)) : Tensor()};
}

TwoTensors eigh_composite(const Tensor& self, const std::string& uplo) {
  require_square({"self", self.spec()});
  TwoTensors results = low_level::linalg_eigh(self, uplo, true);
  keep_errors(std::get<0>(results), "linalg_eigh");
  return results;
}

Tensor eigvalsh_composite(const Tensor& self, const std::string& uplo) {
  require_square({"self", self.spec()});
  Tensor values = std::get<0>(low_level::linalg_eigh(self, uplo, false));
  keep_errors(values, "linalg_eigvalsh");
  return values;
}

TensorSpec eigvals_shape(const TensorSpec& self) {
  require_square({"self", self});
  return {all_but_last(self.shape, 1), to_complex(self.dtype)};
}

TwoSpecs eig_shape(const TensorSpec& self) {
  const TensorSpec values = eigvals_shape(self);
  return {values, column_major(self.shape, values.dtype)};
}

/// From a gradient in the basis of the eigenvectors `v` to that of a matrix of `dtype`.
Tensor from_eigenbasis(const Tensor& grad, const Tensor& v, DType dtype) {
  const Tensor full = std::get<0>(low_level::gesv(mH(v), matmul(grad, mH(v))));
  return is_complex(dtype) ? full : real(full);
}

Gradients eig_derivative(const Backward& call) {
  const Tensor& v = call.results[1];
  Tensor grad = call.grads[0].defined() ? diag_embed(call.grads[0]) : Tensor();
  if (call.grads[1].defined()) {
    const Tensor products = products_with(v, call.grads[1], "linalg_eig");
    // No vector changes its length.
    const Tensor stretches = matmul(mH(v), v * as_row(real(diagonals(products))));
    const Tensor conditions =
        linalg_vector_norm(std::get<0>(linalg_inv_ex(detach(v))), 2, Dims{-1});
    const Tensor turns = spoiled_at_ties(products, call.results[0], conditions) - stretches;
    grad = sum_of(grad, over_gaps(turns, conj(call.results[0])));
  }
  return {from_eigenbasis(grad, v, call.input.dtype)};
}

/// With the vectors, LAPACK may round the values otherwise, or give them in another order. So each
/// value that the caller got passes its gradient to the nearest of the new, or shares it among
/// ties.
Gradients eigvals_derivative(const Backward& call) {
  const auto [values, v] = linalg_eig(call.tensor(0));
  const Tensor distances = abs(as_column(detach(values)) - as_row(detach(call.results[0])));
  const bool is_empty = guard_or_false(values.sym_size(-1) == 0);
  const Tensor is_nearest = distances == (is_empty ? distances : amin(distances, -2, true));
  const Tensor shares = to(is_nearest, values.dtype()) / sum(is_nearest, -2, true);
  return {
      from_eigenbasis(diag_embed(sum(shares * as_row(call.grads[0]), -1)), v, call.input.dtype)};
}

Tensor eigvals_composite(const Tensor& self) {
  Tensor values = low_level::linalg_eigvals(self);
  keep_errors(values, "linalg_eigvals");
  return values;
}

}  // namespace

void define_eigenproblems(Builtins& libs) {
  Library& aten = libs.aten;
  add_derivative(
      define_wide(aten,
                  "_linalg_eigh(Tensor A, str UPLO=\"L\", bool compute_v=True) -> (Tensor "
                  "eigenvalues, Tensor eigenvectors)")
          .shape(eigh_shape)
          .batch(batch_stacked),
      kept_by_eigh, eigh_derivative);
  define_wide(
      aten, "linalg_eigh(Tensor self, str UPLO=\"L\") -> (Tensor eigenvalues, Tensor eigenvectors)")
      .composite(eigh_composite);
  define_wide(aten, "linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor")
      .composite(eigvalsh_composite);

  add_derivative(
      define_wide(aten, "linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)")
          .shape(eig_shape)
          .batch(batch_stacked),
      Kept{.results = {0, 1}}, eig_derivative);
  add_derivative(define_wide(aten, "_linalg_eigvals(Tensor self) -> Tensor")
                     .shape(eigvals_shape)
                     .batch(batch_stacked),
                 Kept{{0}, {0}}, eigvals_derivative);
  define_wide(aten, "linalg_eigvals(Tensor self) -> Tensor").composite(eigvals_composite);
}

}  // namespace strata::linalg_ops
