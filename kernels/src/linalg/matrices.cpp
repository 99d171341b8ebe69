#include "linalg/matrices.h"

#include <strata/core/error.h>

#include <utility>

#include "support/elementwise.h"

namespace strata::cpu::linalg {

Dims batch_sizes(const Tensor& x) {
  const Dims sizes = x.sizes();
  return {sizes.begin(), sizes.end() - 2};
}

int64_t batch_count(const Tensor& x) {
  const Shape& sizes = x.sym_sizes();
  return numel(Shape(sizes.begin(), sizes.end() - 2)).guard();
}

Tensor allocate_column_major(const Shape& shape, DType dtype) {
  Shape flipped = shape;
  std::swap(flipped.back(), flipped[flipped.size() - 2]);
  Shape strides = contiguous_strides(flipped);
  std::swap(strides.back(), strides[strides.size() - 2]);
  const SymInt count = numel(shape);
  const SymInt spare = count == 0 ? 0 : flipped.back();
  return Tensor::allocate({{count + spare}, dtype}).make_view({shape, strides, dtype});
}

Tensor column_major_copy(const Tensor& x) {
  Tensor copy = allocate_column_major(x.sym_sizes(), x.dtype());
  copy_elements(copy, x);
  return copy;
}

void refuse_matrix(const Dims& batch, int64_t index, std::string_view problem) {
  if (batch.empty()) {
    throw ValueError("the matrix {}", problem);
  }
  Dims place(batch.size());
  for (size_t dim = batch.size(); dim-- > 0;) {
    place[dim] = index % batch[dim];
    index /= batch[dim];
  }
  throw ValueError("matrix {} of the batch {}", place, problem);
}

Matrices::Matrices(const Tensor& x, const Dims& batch)
    : rows(x.size(-2)),
      columns(x.size(-1)),
      row_stride(x.stride(-2)),
      column_stride(x.stride(-1)),
      data_(x.borrowed_raw_data()),
      sizes_{1},
      strides_{0} {
  const int64_t missing = std::ssize(batch) + 2 - x.dim();
  for (int64_t dim = 0; dim < std::ssize(batch); ++dim) {
    const int64_t size = batch[dim];
    if (size == 1) {
      continue;
    }
    const bool is_broadcast = dim < missing || x.size(dim - missing) == 1;
    const int64_t stride = is_broadcast ? 0 : x.stride(dim - missing);
    if (sizes_.back() == 1 || strides_.back() == size * stride) {
      sizes_.back() *= size;
      strides_.back() = stride;
    } else {
      sizes_.push_back(size);
      strides_.push_back(stride);
    }
  }
}

Matrices Matrices::transposed() const {
  Matrices flipped = *this;
  std::swap(flipped.rows, flipped.columns);
  std::swap(flipped.row_stride, flipped.column_stride);
  return flipped;
}

}  // namespace strata::cpu::linalg
