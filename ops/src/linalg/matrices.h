#pragma once

#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/linalg.h>
#include <strata/kernels/linalg/low_level.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "linalg/results.h"
#include "support/checks.h"
#include "support/conjugate.h"
#include "support/shape_parts.h"

// Checks, shapes and small formulas that the operators of linear algebra share.
namespace strata::linalg_ops {

void require_two_dims(NamedSpec x);
void require_square_shape(NamedSpec x);

// These also require one of the four dtypes that LAPACK has.
void require_matrices(NamedSpec x);
void require_square(NamedSpec x);
void require_not_wide(NamedSpec x);

void require_pivots(NamedSpec pivots, const TensorSpec& factors);

/// The shape rule of a function from square matrices to contiguous ones.
[[nodiscard]] TensorSpec like_square(const TensorSpec& a);

/// That `a @ x = b` has the shapes for a solution, or without `left`, `x @ a = b`. Gives its shape.
Shape check_system(NamedSpec a, NamedSpec b, bool left = true);

[[nodiscard]] inline SymInt rows_of(const TensorSpec& x) { return x.shape[x.dim() - 2]; }
[[nodiscard]] inline SymInt columns_of(const TensorSpec& x) { return x.shape.back(); }
[[nodiscard]] inline SymInt shorter_side(const TensorSpec& x) {
  return sym_min(rows_of(x), columns_of(x));
}

/// The batch of `x`, followed by `sizes`.
[[nodiscard]] inline Shape in_batch_of(const TensorSpec& x, const Shape& sizes = {}) {
  return joined(all_but_last(x.shape, 2), sizes);
}

/// LAPACK's layout, which PyTorch's results have too.
[[nodiscard]] TensorSpec column_major(const Shape& shape, DType dtype);

/// `x` in that layout. An exported program may `view` a result in any way that PyTorch's allows.
[[nodiscard]] inline Tensor in_column_major(const Tensor& x) { return mT(contiguous(mT(x))); }

[[nodiscard]] inline TensorSpec info_for(const TensorSpec& x) {
  return {in_batch_of(x), DType::int32};
}

/// What stands for a result that was not asked for.
[[nodiscard]] inline TensorSpec left_out(DType dtype) { return {Shape{0}, dtype}; }

[[nodiscard]] double epsilon_of(DType dtype);

[[nodiscard]] inline Tensor diagonals(const Tensor& x) { return diagonal(x, 0, -2, -1); }
[[nodiscard]] inline Tensor as_row(const Tensor& x) { return unsqueeze(x, -2); }
[[nodiscard]] inline Tensor as_column(const Tensor& x) { return unsqueeze(x, -1); }
/// Numbers that each scale a matrix.
[[nodiscard]] inline Tensor as_factors(const Tensor& x) { return as_column(as_column(x)); }
[[nodiscard]] inline Tensor hermitian_part(const Tensor& x) { return (x + mH(x)) * 0.5; }

/// One identity matrix with as many columns as `x`, by default in its dtype.
[[nodiscard]] Tensor identity_for(const Tensor& x, std::optional<DType> dtype = std::nullopt);

/// The norm of each matrix as a constant factor, or 1 where that is 0 or not finite.
[[nodiscard]] Tensor unit_of(const Tensor& x);

/// `a + b`, where an undefined tensor is 0.
[[nodiscard]] Tensor sum_of(const Tensor& a, const Tensor& b);

/// `x @ inverse(r.mH())` for an upper triangular `r`.
[[nodiscard]] Tensor over_adjoint(const Tensor& x, const Tensor& r);

/// `p.mT() @ x`, or with `inverse`, `p @ x`, for the permutation that LU's `pivots` stand for.
[[nodiscard]] Tensor permuted_rows(const Tensor& x, const Tensor& pivots, bool inverse);

/// The gradient of `l @ u`, from that of the matrix in which both are packed.
[[nodiscard]] Tensor unpivoted_lu_gradient(const Tensor& packed, const Tensor& of_packed);

/// Throws unless all of `info` is 0. No pass drops the call, since it has no results.
void check_info(const Tensor& info, std::string_view api_name);

/// For an operator whose kernel throws rather than give an `info`. Reads its `result` in a check
/// that always passes, so that no pass drops the operator, and its error with it.
void keep_errors(const Tensor& result, std::string_view api_name);

}  // namespace strata::linalg_ops
