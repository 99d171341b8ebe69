#pragma once

#include <strata/core/tensor.h>

#include "products/gemm.h"

namespace strata::cpu {

/// A tensor as matrices: its last two dimensions, at each position in those before them. It may
/// have any strides, and other threads may use it.
class MatrixStack {
 public:
  explicit MatrixStack(const Tensor& x)
      : data_(x.borrowed_raw_data()), dtype_(x.dtype()), sizes_(x.sizes()), strides_(x.strides()) {}

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] int64_t rows() const { return sizes_[sizes_.size() - 2]; }
  [[nodiscard]] int64_t columns() const { return sizes_.back(); }
  [[nodiscard]] int64_t row_stride() const { return strides_[strides_.size() - 2]; }
  [[nodiscard]] int64_t column_stride() const { return strides_.back(); }

  /// The address of an element of matrix number `index`, counted in row-major order.
  [[nodiscard]] std::byte* address(int64_t index, int64_t row, int64_t column) const {
    int64_t offset = (row * row_stride()) + (column * column_stride());
    for (int64_t dim = std::ssize(sizes_) - 3; dim >= 0; --dim) {
      offset += index % sizes_[dim] * strides_[dim];
      index /= sizes_[dim];
    }
    // An empty tensor need have no memory to point into.
    return rows() == 0 || columns() == 0 ? data_ : data_ + (offset * element_size(dtype_));
  }

  template <class T>
  [[nodiscard]] T* row(int64_t index, int64_t row) const {
    return reinterpret_cast<T*>(address(index, row, 0));
  }

  /// Matrix number `index`, from `first_row` on.
  template <class T>
  [[nodiscard]] Matrix<T> matrix(int64_t index, int64_t first_row = 0) const {
    return {row<T>(index, first_row), row_stride(), column_stride()};
  }

 private:
  std::byte* data_;
  DType dtype_;
  Dims sizes_;
  Dims strides_;
};

}  // namespace strata::cpu
