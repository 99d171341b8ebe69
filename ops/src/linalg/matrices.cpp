#include "linalg/matrices.h"

#include <limits>
#include <utility>

namespace strata::linalg_ops {

void require_two_dims(NamedSpec x) {
  if (x.spec.dim() < 2) {
    throw ShapeError("argument '{}' has shape {}, but must be a matrix or a batch of them", x.name,
                     x.spec.shape);
  }
}

void require_matrices(NamedSpec x) {
  require_two_dims(x);
  if (!is_inexact(x.spec.dtype) || is_half_precision(x.spec.dtype)) {
    throw TypeError(
        "argument '{}' is {}, but must be float32, float64, complex64 or complex128; convert it "
        "with to()",
        x.name, x.spec.dtype);
  }
}

void require_square_shape(NamedSpec x) {
  require_two_dims(x);
  if (!expect(rows_of(x.spec) == columns_of(x.spec))) {
    throw ShapeError("argument '{}' has shape {}, but its matrices must be square", x.name,
                     x.spec.shape);
  }
}

void require_square(NamedSpec x) {
  require_square_shape(x);
  require_matrices(x);
}

void require_not_wide(NamedSpec x) {
  require_matrices(x);
  if (!expect(rows_of(x.spec) >= columns_of(x.spec))) {
    throw ShapeError("argument '{}' has shape {}, but must have at least as many rows as columns",
                     x.name, x.spec.shape);
  }
}

void require_pivots(NamedSpec pivots, const TensorSpec& factors) {
  if (pivots.spec.dtype != DType::int32) {
    throw TypeError("argument '{}' is {}, but must be int32", pivots.name, pivots.spec.dtype);
  }
  require_shape(pivots, in_batch_of(factors, {shorter_side(factors)}));
}

TensorSpec like_square(const TensorSpec& a) {
  require_square({"A", a});
  return {a.shape, a.dtype};
}

Shape check_system(NamedSpec a, NamedSpec b, bool left) {
  require_square(a);
  require_two_dims(b);
  require_same_dtype(a, b);
  if (!expect((left ? rows_of(b.spec) : columns_of(b.spec)) == rows_of(a.spec))) {
    throw ShapeError("argument '{}' has shape {}, but must have {} {}, since '{}' has shape {}",
                     b.name, b.spec.shape, rows_of(a.spec), left ? "rows" : "columns", a.name,
                     a.spec.shape);
  }
  return joined(common_batch(a.spec.shape, b.spec.shape, a.name, b.name),
                {rows_of(b.spec), columns_of(b.spec)});
}

TensorSpec column_major(const Shape& shape, DType dtype) {
  const size_t rows = shape.size() - 2;
  Shape flipped = shape;
  std::swap(flipped[rows], flipped.back());
  Shape strides = contiguous_strides(flipped);
  std::swap(strides[rows], strides.back());
  return {shape, strides, dtype};
}

double epsilon_of(DType dtype) {
  return to_real(dtype) == DType::float64 ? std::numeric_limits<double>::epsilon()
                                          : std::numeric_limits<float>::epsilon();
}

Tensor identity_for(const Tensor& x, std::optional<DType> dtype) {
  return eye(x.sym_size(-1), {dtype.value_or(x.dtype()), x.device()});
}

Tensor unit_of(const Tensor& x) {
  const Tensor size = linalg_vector_norm(detach(x), 2, Dims{-2, -1}, true);
  return where((size == 0) | ~isfinite(size), 1, size);
}

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : !b.defined() ? a : a + b;
}

Tensor over_adjoint(const Tensor& x, const Tensor& r) {
  return linalg_solve_triangular(mH(r), x, false, false);
}

void check_info(const Tensor& info, std::string_view api_name) {
  low_level::linalg_check_errors(info, api_name, info.dim() == 0);
}

void keep_errors(const Tensor& result, std::string_view api_name) {
  const Tensor x = is_complex(result.dtype()) ? real(detach(result)) : detach(result);
  check_info(contiguous(to(lt(x, x), DType::int32)), api_name);
}

}  // namespace strata::linalg_ops
