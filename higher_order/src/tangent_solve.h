#pragma once

#include <strata/higher_order/body.h>

#include <span>

// The linear systems behind the derivatives of `custom_root`. Their matrix is the Jacobian of a
// function `f` at `x`, or its transpose, and all their vectors have the shapes of `x`. A complex
// element counts as two real ones, since `f` need not be holomorphic.
namespace strata::detail {

/// The product with that matrix. What `f` refers to must outlive it.
[[nodiscard]] TensorFunction jacobian_product(const TensorFunction& f, const Tensors& x,
                                              bool is_transposed);

/// For an `f` whose every element depends on the same element of `x` alone.
[[nodiscard]] Tensors solve_diagonal(const TensorFunction& f, const Tensors& x, const Tensors& y,
                                     bool is_transposed);

/// Gauss-Jordan elimination with partial pivoting, as a `scan` over the columns.
[[nodiscard]] Tensors solve_dense(const TensorFunction& f, const Tensors& x, const Tensors& y,
                                  bool is_transposed);

/// The `v` with `product(v) == y`, from solvers for that system and for its transpose, of which one
/// may be wrong. A user writes one solver, and there are two ways to get the other from it:
/// handing it the transposed product fails if it has its own copy of the matrix, and
/// differentiating it fails if it stops at a tolerance. So if `solve` misses, this also
/// differentiates `solve_transposed`, and takes the better answer.
[[nodiscard]] Tensors solve_checked(const TensorFunction& product, const TensorFunction& solve,
                                    const TensorFunction& solve_transposed, const Tensors& y);

}  // namespace strata::detail
