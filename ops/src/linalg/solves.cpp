// General and triangular systems, and inverses.
#include <algorithm>
#include <utility>

#include "families/derived.h"
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

/// The gradient of `a` in `a @ x = b`, from that of `b`. Where one matrix serves a whole batch, the
/// sum over the batch is part of the product.
Tensor coefficient_gradient(const Tensor& of_b, const Tensor& x, const Tensor& a) {
  if (a.dim() > 2 || x.dim() == 2) {
    return matmul(-of_b, mH(x));
  }
  const auto all_columns = [](const Tensor& each) { return flatten(mT(each), 0, -2); };
  return matmul(mT(all_columns(-of_b)), conjugated(all_columns(x)));
}

TensorSpec trsm_shape(const TensorSpec& a, const TensorSpec& b) {
  return column_major(check_system({"A", a}, {"B", b}), a.dtype);
}

Gradients trsm_derivative(const Backward& call) {
  const Tensor& a = call.tensor(0);
  const bool upper = call.flag(2);
  const bool unitriangular = call.flag(3);
  const Tensor of_b = low_level::trsm(mH(a), call.grads[0], !upper, unitriangular);
  if (!call.needs[0]) {
    return {Tensor(), of_b};
  }
  const Tensor of_a = coefficient_gradient(of_b, call.results[0], a);
  const int64_t unread = unitriangular ? 1 : 0;
  return {upper ? triu(of_a, unread) : tril(of_a, -unread), of_b};
}

Tensor solve_triangular_composite(const Tensor& self, const Tensor& b, bool upper, bool left,
                                  bool unitriangular) {
  check_system({"self", self.spec()}, {"B", b.spec()}, left);
  return left ? low_level::trsm(self, b, upper, unitriangular)
              : in_column_major(mT(low_level::trsm(mT(self), mT(b), !upper, unitriangular)));
}

TwoTensors triangular_solve_composite(const Tensor& self, const Tensor& a, bool upper,
                                      bool transpose, bool unitriangular) {
  check_system({"A", a.spec()}, {"self", self.spec()});
  const Tensor x = low_level::trsm(transpose ? mT(a) : a, self, upper != transpose, unitriangular);
  const Tensor all = expand(a, in_batch_of(x.spec(), {a.sym_size(-2), a.sym_size(-1)}));
  return {x, mT(clone(mT(all), MemoryFormat::contiguous))};
}

TwoSpecs gesv_shape(const TensorSpec& a, const TensorSpec& b) {
  TensorSpec solution = trsm_shape(a, b);
  return {std::move(solution), info_for(a)};
}

// Saved factors would be constants to a second derivative, so the matrix is factored again.
Gradients gesv_derivative(const Backward& call) {
  const Tensor& a = call.tensor(0);
  const Tensor of_b = std::get<0>(low_level::gesv(mH(a), call.grads[0]));
  return {call.needs[0] ? coefficient_gradient(of_b, call.results[0], a) : Tensor(), of_b};
}

/// Whether `b` is one vector, or one for each matrix of `a`.
bool holds_vectors(const Tensor& a, const Tensor& b) {
  const auto are_equal = [](SymInt x, SymInt y) { return guard_or_false(x == y); };
  return b.dim() == 1 ||
         std::ranges::equal(b.sym_sizes(), all_but_last(a.sym_sizes(), 1), are_equal);
}

TwoTensors solve_ex_composite(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  require_square({"A", a.spec()});
  const bool are_vectors = holds_vectors(a, b);
  const Tensor right = are_vectors ? as_column(b) : b;
  check_system({"A", a.spec()}, {"B", right.spec()}, left);
  const auto [x, info] = left ? low_level::gesv(a, right) : low_level::gesv(mT(a), mT(right));
  if (check_errors) {
    check_info(info, "linalg_solve");
  }
  const Tensor solution = left ? x : mT(x);
  return {are_vectors ? squeeze(solution, -1) : solution, info};
}

Tensor solve_composite(const Tensor& a, const Tensor& b, bool left) {
  return std::get<0>(solve_ex_composite(a, b, left, true));
}

FourTensors solve_with_factors(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  const auto [x, info] = solve_ex_composite(a, b, left, check_errors);
  const auto [lu, pivots, same_info] = low_level::getrf(detach(a));
  return {x, lu, pivots, info};
}

TwoTensors inv_ex_composite(const Tensor& a, bool check_errors) {
  require_square({"A", a.spec()});
  const auto [x, info] = low_level::gesv(a, identity_for(a));
  if (check_errors) {
    check_info(info, "linalg_inv");
  }
  return {x, info};
}

Tensor inv_composite(const Tensor& a) { return std::get<0>(inv_ex_composite(a, true)); }

/// `x` as a square matrix whose rows are its first `count` dimensions, and the sizes of the others.
std::pair<Tensor, Shape> as_square(const Tensor& x, int64_t count) {
  const Shape& shape = x.sym_sizes();
  const Shape rows = all_but_last(shape, std::max<int64_t>(x.dim() - count, 0));
  const Shape columns(shape.begin() + rows.size(), shape.end());
  if (count > x.dim() || !expect(numel(rows) == numel(columns))) {
    throw ShapeError(
        "argument 'self' has shape {}, but its first {} dimensions must hold as many elements as "
        "the others",
        shape, count);
  }
  return {reshape(x, {numel(rows), numel(rows)}), columns};
}

Tensor tensorinv_composite(const Tensor& self, int64_t ind) {
  if (ind < 1) {
    throw ValueError("argument 'ind' is {}, but must be at least 1", ind);
  }
  const auto [square, columns] = as_square(self, ind);
  return reshape(inv_composite(square),
                 joined(columns, all_but_last(self.sym_sizes(), self.dim() - ind)));
}

Tensor tensorsolve_composite(const Tensor& self, const Tensor& other,
                             const std::optional<Dims>& dims) {
  Dims last;
  for (int64_t dim = dims ? -std::ssize(*dims) : 0; dim < 0; ++dim) {
    last.push_back(dim);
  }
  const auto [square, columns] = as_square(dims ? movedim(self, *dims, last) : self, other.dim());
  if (!expect(other.sym_numel() == square.sym_size(0))) {
    throw ShapeError("argument 'other' has shape {}, but must have {} elements to suit 'self'",
                     other.sym_sizes(), square.sym_size(0));
  }
  return reshape(solve_composite(square, flatten(other), true), columns);
}

void check_errors_shape(const TensorSpec& info) {
  if (info.dtype != DType::int32) {
    throw TypeError("argument 'info' is {}, but must be int32", info.dtype);
  }
}

}  // namespace

void define_solves(Builtins& libs) {
  Library& aten = libs.aten;
  aten.define("_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()")
      .shape(check_errors_shape)
      .batch(batch_stacked);

  add_derivative(
      define_wide(libs.strata, "trsm(Tensor A, Tensor B, bool upper, bool unitriangular) -> Tensor")
          .shape(trsm_shape)
          .batch(batch_system),
      Kept{{0}, {0}}, trsm_derivative);
  define_wide(aten,
              "linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool "
              "unitriangular=False) -> Tensor")
      .composite(solve_triangular_composite);
  define_wide(aten,
              "triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool "
              "unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)")
      .composite(triangular_solve_composite);

  add_derivative(define_wide(libs.strata, "gesv(Tensor A, Tensor B) -> (Tensor X, Tensor info)")
                     .shape(gesv_shape)
                     .batch(batch_system),
                 Kept{{0}, {0}}, gesv_derivative);
  define_checking(aten, "linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor")
      .composite(solve_composite);
  define_wide(aten,
              "linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> "
              "(Tensor result, Tensor info)")
      .composite(solve_ex_composite);
  define_wide(aten,
              "_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> "
              "(Tensor result, Tensor LU, Tensor pivots, Tensor info)")
      .composite(solve_with_factors);
  define_checking(aten, "linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor")
      .composite(tensorsolve_composite);

  define_checking(aten, "linalg_inv(Tensor A) -> Tensor").composite(inv_composite);
  define_wide(
      aten, "linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)")
      .composite(inv_ex_composite);
  define_forwarder(aten, "inverse(Tensor self) -> Tensor", "linalg_inv");
  define_checking(aten, "linalg_tensorinv(Tensor self, int ind=2) -> Tensor")
      .composite(tensorinv_composite);
}

}  // namespace strata::linalg_ops
