#pragma once

#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <vector>

#include "support/shape_parts.h"

// Forms of formulas whose temporaries would be far larger than their operands and results.
namespace strata {

/// A temporary of this many elements is too small to be worth avoiding.
inline constexpr int64_t small_temporary = 1 << 20;

/// Whether `shape`, to which `x` and `y` broadcast, is known to be much larger than they are.
[[nodiscard]] inline bool dwarfs_operands(const Shape& shape, const Tensor& x, const Tensor& y) {
  return is_known(numel(shape) > x.sym_numel() + y.sym_numel() + small_temporary);
}

/// `x` with the rank of `shape`, to which it broadcasts, and with the size that that has at `dim`.
[[nodiscard]] inline Tensor expanded_along(const Tensor& x, const Shape& shape, int64_t dim) {
  Shape sizes = joined(Shape(shape.size() - x.sym_sizes().size(), 1), x.sym_sizes());
  if (const int64_t d = wrap_dim(dim, std::ssize(shape)); !shape.empty()) {
    sizes[d] = shape[d];
  }
  return expand(x, sizes);
}

/// `sum(x * y, dim)`, as a matrix product where each broadcasts against the other.
[[nodiscard]] inline Tensor inner_products(const Tensor& x, const Tensor& y, int64_t dim) {
  const Shape shape = broadcast_shapes(x.sym_sizes(), y.sym_sizes(), "x", "y");
  if (!dwarfs_operands(shape, x, y)) {
    return sum(x * y, dim);
  }
  const auto vectors = [&](const Tensor& v) {
    return movedim(expanded_along(v, shape, dim), dim, -1);
  };
  return squeeze(matmul(unsqueeze(vectors(x), -2), unsqueeze(vectors(y), -1)), Dims{-2, -1});
}

/// `f(a, b)` for a function that treats each row by itself, and whose temporaries have `row_cost`
/// elements for each. Many rows are taken in pieces.
template <class F>
[[nodiscard]] Tensor by_row_pieces(const Tensor& a, const Tensor& b, SymInt row_cost, const F& f) {
  if (a.sym_size(0).is_symbolic() || row_cost.is_symbolic() ||
      a.sym_size(0) * row_cost <= small_temporary) {
    return f(a, b);
  }
  const int64_t rows = std::max<int64_t>(small_temporary / row_cost.guard(), 1);
  std::vector<Tensor> pieces = split(a, rows);
  std::ranges::transform(pieces, split(b, rows), pieces.begin(), f);
  return cat(pieces);
}

}  // namespace strata
