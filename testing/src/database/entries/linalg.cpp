// Solves, decompositions and functions of matrices.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include "../makers.h"

namespace strata::entries {
namespace {

/// The diagonal dominates, and rises. So the matrices have full rank and clear pivots, and their
/// eigenvalues and singular values are positive and apart.
Tensor dominant(Sampler& make, const Shape& shape) {
  const SymInt columns = shape.back();
  const Tensor steps = eye(shape[shape.size() - 2], columns) * ((arange(columns) * 1.5) + 1.5);
  return values(make, shape, {.low = -0.2, .high = 0.2}) + to(steps, make.dtype());
}

Samples square_matrices(Sampler& make) {
  return {{dominant(make, {3, 3})}, {dominant(make, {2, 2, 2})}, {dominant(make, {1, 1})}};
}

Samples any_matrices(Sampler& make) {
  return {{dominant(make, {3, 3})}, {dominant(make, {2, 3, 2})}, {dominant(make, {2, 3})}};
}

Samples linear_systems(Sampler& make) {
  return {{dominant(make, {3, 3}), values(make, {3, 2})},
          {dominant(make, {2, 2}), values(make, {2, 2, 1})},
          {dominant(make, {2, 1, 2, 2}), values(make, {2, 2, 1})}};
}

/// The second needs a block of two rows.
Samples ldl_problems(Sampler& make) {
  const Tensor crossed = to(tensor({{0, 0, 3}, {0, 2, 0}, {3, 0, 0}}), make.dtype());
  return {{dominant(make, {2, 2, 2}), false},
          {crossed + values(make, {3, 3}, {.low = -0.2, .high = 0.2}), true},
          {dominant(make, {3, 3}), false}};
}

Samples pivot_lists(Sampler& make) {
  return {{tensor({3, 3, 3}, make.dtype()), 3, false},
          {tensor({{2, 3}, {1, 2}}, make.dtype()), 4, true}};
}

Samples sound_infos(Sampler& make) {
  return {Sample{zeros({}, make.dtype()), "linalg_inv"}.with("is_matrix", true),
          Sample{zeros({2, 3}, make.dtype()), "linalg_cholesky"}.with("is_matrix", false)};
}

Samples qr_problems(Sampler& make) {
  return {{dominant(make, {2, 3, 2})},
          {dominant(make, {2, 3})},
          {dominant(make, {3, 2}), "r"},
          {dominant(make, {3, 3}), "complete"}};
}

// Complex vectors have derivatives only for a loss that ignores their phases.
Samples svd_problems(Sampler& make) {
  const bool with_vectors = !is_complex(make.dtype());
  return {{dominant(make, {3, 3}), true, with_vectors},
          {dominant(make, {2, 3, 2}), false, with_vectors},
          {dominant(make, {2, 3}), false, with_vectors},
          {dominant(make, {2, 3}), true, false}};
}

Samples least_squares_problems(Sampler& make) {
  return {{dominant(make, {3, 2}), values(make, {3, 2}), std::nullopt, "gelsy"},
          {dominant(make, {2, 3}), values(make, {2, 1}), 1e-12, "gelsd"},
          {dominant(make, {2, 3, 2}), values(make, {2, 3, 1}), std::nullopt, "gels"}};
}

Samples truncated_inverses(Sampler& make) {
  const auto of_shape = [&](const Shape& shape) {
    const Shape batch(shape.begin(), shape.end() - 2);
    Tensor a = dominant(make, shape);
    a.requires_grad_(is_inexact(a.dtype()));
    return Sample{a, zeros(batch, DType::float64), full(batch, 1e-12, DType::float64), false};
  };
  return {of_shape({3, 3}), of_shape({2, 3, 2}), of_shape({2, 3})};
}

Samples lyapunov_equations(Sampler& make) {
  return {{dominant(make, {3, 3}), values(make, {3, 3})},
          {dominant(make, {2, 2}), values(make, {2, 2, 2})}};
}

Samples exponents(Sampler& make) {
  const Domain moderate = {.low = -1, .high = 1};
  return {{values(make, {3, 3}, moderate)}, {values(make, {2, 2, 2}, moderate)}};
}

}  // namespace

Entries linalg() {
  const DTypes dtypes = DTypes{DType::float32, DType::float64} | complex_dtypes;
  const DTypes pivots = {DType::int32};
  // Differences in single elements cannot check these. Some take the matrix to vary as a Hermitian
  // one though they read a triangle, and `eig` has vectors of an arbitrary phase.
  constexpr Support checked_by_gradcheck = {
      .gradient = false, .second_gradient = false, .forward_mode = false};
  // Another dtype may give a vector the other sign, or put unsorted values in another order.
  const auto not_unique = [](Support support) {
    support.widening = false;
    return support;
  };
  const auto both_ways = [](Maker maker, const std::string& name) {
    return varying(std::move(maker), name, {false, true});
  };
  return {
      {"aten::_linalg_check_errors", sound_infos, pivots},
      {"aten::_linalg_eigh",
       both_ways(varying(square_matrices, "UPLO", {"L", "U", "U"}), "compute_v"), dtypes,
       not_unique(checked_by_gradcheck)},
      {"aten::_linalg_eigvals", square_matrices, dtypes, not_unique({})},
      {"aten::_linalg_svd", svd_problems, dtypes, not_unique({})},
      {"aten::geqrf", any_matrices, dtypes},
      {"aten::linalg_det", square_matrices, dtypes},
      {"aten::linalg_eig", square_matrices, dtypes, not_unique(checked_by_gradcheck)},
      {"aten::linalg_matrix_sqrth", square_matrices, dtypes, checked_by_gradcheck},
      {"aten::linalg_polar",
       [](Sampler& make) { return Samples{{dominant(make, {3, 3})}, {dominant(make, {2, 3, 2})}}; },
       dtypes},
      {"aten::linalg_qr", qr_problems, dtypes},
      {"aten::linalg_slogdet", square_matrices, dtypes},
      {"strata::cofactor_matrix", square_matrices, dtypes},
      {"strata::expm", exponents, dtypes},
      {"strata::gesv", linear_systems, dtypes},
      {"strata::getrf", any_matrices, dtypes},
      {"strata::least_squares", least_squares_problems, dtypes},
      {"strata::pivot_permutation", pivot_lists, pivots},
      {"strata::potrf", both_ways(square_matrices, "upper"), dtypes, checked_by_gradcheck},
      {"strata::solve_lyapunov", lyapunov_equations, dtypes},
      {"strata::sytrf", ldl_problems, dtypes},
      {"strata::trsm",
       varying(both_ways(linear_systems, "upper"), "unitriangular", {false, false, true}), dtypes},
      {"strata::truncated_inverse", truncated_inverses, dtypes},
  };
}

}  // namespace strata::entries
