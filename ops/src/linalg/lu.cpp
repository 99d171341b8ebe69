// The LU factorisation, and the solves that reuse it.
#include <strata/kernels/indexing.h>
#include <strata/kernels/joining.h>

#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

TensorSpec pivot_permutation_shape(const TensorSpec& pivots, SymInt rows) {
  if (pivots.dtype != DType::int32) {
    throw TypeError("argument 'pivots' is {}, but must be int32", pivots.dtype);
  }
  if (pivots.dim() == 0 || !expect(pivots.shape.back() <= rows)) {
    throw ShapeError("argument 'pivots' has shape {}, but must hold lists of at most {} rows",
                     pivots.shape, rows);
  }
  return {joined(all_but_last(pivots.shape, 1), {rows}), DType::int64};
}

ThreeSpecs getrf_shape(const TensorSpec& a) {
  require_matrices({"A", a});
  return {column_major(a.shape, a.dtype),
          {in_batch_of(a, {shorter_side(a)}), DType::int32},
          info_for(a)};
}

Gradients getrf_derivative(const Backward& call) {
  return {
      permuted_rows(unpivoted_lu_gradient(call.results[0], call.grads[0]), call.results[1], true)};
}

ThreeTensors lu_factor_ex_composite(const Tensor& a, bool pivot, bool check_errors) {
  if (!pivot) {
    throw ValueError("argument 'pivot' is false, but LAPACK has no LU without pivoting");
  }
  ThreeTensors results = low_level::getrf(a);
  if (check_errors) {
    check_info(std::get<2>(results), "linalg_lu_factor");
  }
  return results;
}

TwoTensors lu_factor_composite(const Tensor& a, bool pivot) {
  const auto [lu, pivots, info] = lu_factor_ex_composite(a, pivot, true);
  return {lu, pivots};
}

ThreeTensors lu_unpack_composite(const Tensor& lu, const Tensor& pivots, bool unpack_data,
                                 bool unpack_pivots) {
  require_two_dims({"LU_data", lu.spec()});
  const SymInt m = lu.sym_size(-2);
  const SymInt k = shorter_side(lu.spec());
  const auto nothing = [&] { return zeros({0}, {lu.dtype(), lu.device()}); };
  Tensor p;
  if (unpack_pivots) {
    require_pivots({"LU_pivots", pivots.spec()}, lu.spec());
    const Tensor order = low_level::pivot_permutation(pivots, m, false);
    p = to(as_column(arange(m, lu.device())) == as_row(order), lu.dtype());
  } else {
    p = nothing();
  }
  if (!unpack_data) {
    return {p, nothing(), nothing()};
  }
  return {p, tril(narrow(lu, -1, 0, k), -1) + eye(m, k, {lu.dtype(), lu.device()}),
          triu(narrow(lu, -2, 0, k))};
}

ThreeTensors lu_composite(const Tensor& a, bool pivot) {
  const auto [lu, pivots, info] = lu_factor_ex_composite(a, pivot, false);
  return lu_unpack_composite(lu, pivots, true, true);
}

Tensor lu_solve_composite(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left,
                          bool adjoint) {
  check_system({"LU", lu.spec()}, {"B", b.spec()}, left);
  require_pivots({"pivots", pivots.spec()}, lu.spec());
  if (!left) {
    return mH(lu_solve_composite(lu, pivots, mH(b), true, !adjoint));
  }
  if (!adjoint) {
    return low_level::trsm(lu, low_level::trsm(lu, permuted_rows(b, pivots, false), false, true),
                           true, false);
  }
  const Tensor flipped = mH(lu);
  const Tensor x = low_level::trsm(flipped, low_level::trsm(flipped, b, false, false), true, true);
  return in_column_major(permuted_rows(x, pivots, true));
}

Tensor older_lu_solve(const Tensor& self, const Tensor& lu, const Tensor& pivots) {
  return lu_solve_composite(lu, pivots, self, true, false);
}

}  // namespace

Tensor permuted_rows(const Tensor& x, const Tensor& pivots, bool inverse) {
  const Tensor order = as_column(low_level::pivot_permutation(pivots, x.sym_size(-2), inverse));
  const Shape shape = joined(common_batch(x.sym_sizes(), order.sym_sizes(), "B", "pivots"),
                             {x.sym_size(-2), x.sym_size(-1)});
  return gather(expand(x, shape), -2, expand(order, shape));
}

// What a matrix has beyond its leading square, to the right or beneath, is a triangular solve with
// one of that square's factors. So its gradient comes first, and adds to the factor's.
Tensor unpivoted_lu_gradient(const Tensor& packed, const Tensor& of_packed) {
  const SymInt m = packed.sym_size(-2);
  const SymInt n = packed.sym_size(-1);
  const bool is_square = is_known(m == n);
  const bool is_wide = !is_square && m < n;
  const int64_t along = is_wide ? -1 : -2;
  const SymInt k = is_wide ? m : n;
  const auto rest_of = [&](const Tensor& x) { return narrow(x, along, k, (is_wide ? n : m) - k); };

  const Tensor lu = narrow(packed, along, 0, k);
  const Tensor flipped = mH(lu);
  Tensor grad = narrow(of_packed, along, 0, k);
  Tensor of_rest;
  if (is_wide) {
    of_rest = low_level::trsm(flipped, rest_of(of_packed), true, true);
    grad = grad - tril(matmul(of_rest, mH(rest_of(packed))), -1);
  } else if (!is_square) {
    of_rest = over_adjoint(rest_of(of_packed), lu);
    grad = grad - triu(matmul(mH(rest_of(packed)), of_rest));
  }
  const Tensor of_l = tril(grad, -1);
  const Tensor inner =
      tril(matmul(triu(flipped, 1), of_l), -1) + of_l + triu(matmul(triu(grad), tril(flipped)));
  const Tensor of_square = over_adjoint(low_level::trsm(flipped, inner, true, true), lu);
  return is_square ? of_square : cat({of_square, of_rest}, along);
}

void define_lu(Builtins& libs) {
  Library& aten = libs.aten;
  libs.strata.define("pivot_permutation(Tensor pivots, SymInt rows, bool inverse) -> Tensor")
      .shape(pivot_permutation_shape)
      .tag(Tag::non_differentiable)
      .batch(batch_stacked);
  add_derivative(
      define_wide(libs.strata, "getrf(Tensor A) -> (Tensor LU, Tensor pivots, Tensor info)")
          .shape(getrf_shape)
          .batch(batch_stacked),
      Kept{.results = {0, 1}}, getrf_derivative);
  define_checking(aten,
                  "linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)")
      .composite(lu_factor_composite);
  define_wide(
      aten,
      "linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor "
      "LU, Tensor pivots, Tensor info)")
      .composite(lu_factor_ex_composite);
  // PyTorch ignores its `check_errors`.
  define_wide(aten,
              "_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, "
              "Tensor pivots, Tensor info)")
      .composite([](const Tensor& self, bool pivot, bool /*check_errors*/) {
        return lu_factor_ex_composite(self, pivot, false);
      });
  define_wide(aten, "linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)")
      .composite(lu_composite);
  aten.define(
          "lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool "
          "unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)")
      .composite(lu_unpack_composite);
  define_wide(aten,
              "linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool "
              "adjoint=False) -> Tensor")
      .composite(lu_solve_composite);
  define_wide(aten, "lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor")
      .composite(older_lu_solve);
}

}  // namespace strata::linalg_ops
