#include "linalg/vector_derivatives.h"

#include <cmath>
#include <limits>

#include "linalg/matrices.h"

namespace strata::linalg_ops {
namespace {

bool has_double_parts(const Tensor& x) { return to_real(x.dtype()) == DType::float64; }

/// The largest magnitude along `dim`, which is kept, as a constant.
Tensor largest_along(const Tensor& x, int64_t dim) {
  const Tensor sizes = abs(detach(x));
  return guard_or_false(x.sym_size(dim) == 0) ? sum(sizes, dim, true) : amax(sizes, dim, true);
}

}  // namespace

// Single precision has less room between rounding and the gaps of an ordinary large matrix.
double rounding_of(DType dtype) {
  return (to_real(dtype) == DType::float64 ? 256 : 16) * epsilon_of(dtype);
}

// Forward mode transposes this at an `x` of zeros, so it may not test `x`. Instead, two terms that
// cancel overflow, as their transposes do.
Tensor nan_unless_zero(const Tensor& x, const Tensor& mask) {
  const double most =
      has_double_parts(x) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Tensor huge = to(mask, to_real(x.dtype())) * most;
  return x + (((x * huge) * huge) + ((x * -huge) * huge));
}

Tensor over_gaps(const Tensor& x, const Tensor& values) {
  const Tensor is_diagonal = identity_for(x, DType::boolean);
  return where(is_diagonal, 0, x / where(is_diagonal, 1, as_row(values) - as_column(values)));
}

Tensor spoiled_at_ties(const Tensor& products, const Tensor& values, const Tensor& conditions) {
  const double epsilon = epsilon_of(values.dtype());
  const Tensor w = detach(values);
  const Tensor gaps = abs(as_row(w) - as_column(w)) / as_column(largest_along(w, -1));
  const double rounding = rounding_of(w.dtype());
  const Tensor are_tied =
      conditions.defined() ? gaps <= rounding * maximum(as_row(conditions), as_column(conditions))
                           : gaps <= rounding;
  // A vector's gradient may be as small as the gap, as in the null space of `u @ diag(s) @ vh`.
  // Then the quotient keeps at least half of its digits.
  const Tensor sizes = largest_along(products, -2);
  const Tensor matter = sizes * std::sqrt(epsilon) >= gaps * largest_along(sizes, -1);
  return nan_unless_zero(products, are_tied & matter & ~identity_for(products, DType::boolean));
}

Tensor size_of_gradient(const Tensor& grad, const Tensor& products) {
  const auto largest = [](const Tensor& x) { return largest_along(largest_along(x, -2), -1); };
  return grad.defined() ? squeeze(maximum(largest(grad), largest(products)), -1) : Tensor();
}

void check_phases(const Tensor& products, const Tensor& size, std::string_view of) {
  const double tolerance = has_double_parts(products) ? 1e-6 : 3e-4;
  const Tensor depends = any(abs(imag(diagonals(detach(products)))) > tolerance * size, -1);
  check_info(to(depends, DType::int32), fmt::format("derivative of {}", of));
}

}  // namespace strata::linalg_ops
