#pragma once

#include <strata/core/tensor.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

// Batches of matrices, as the kernels of linear algebra see them. The shape rules give matrices in
// column-major order, so that LAPACK can work in the results themselves.
namespace strata::cpu::linalg {

template <class T>
using RealOf = decltype(std::real(T()));
template <class T>
inline constexpr bool is_complex_number = !std::is_same_v<T, RealOf<T>>;

/// Calls `f(std::type_identity<T>{})` for one of the four dtypes that LAPACK has.
template <class F>
void visit_matrix_dtype(DType dtype, const F& f) {
  if (dtype == DType::float32) {
    f(std::type_identity<float>());
  } else if (dtype == DType::float64) {
    f(std::type_identity<double>());
  } else if (dtype == DType::complex64) {
    f(std::type_identity<std::complex<float>>());
  } else {
    f(std::type_identity<std::complex<double>>());
  }
}

template <class T>
[[nodiscard]] T* elements(const Tensor& x) {
  return reinterpret_cast<T*>(x.borrowed_raw_data());
}

template <class T>
[[nodiscard]] bool are_finite(const T* x, int64_t count) {
  const auto* const parts = reinterpret_cast<const RealOf<T>*>(x);
  int faults = 0;  // Without an early exit, the loop runs on vectors.
  for (int64_t i = 0; i < (is_complex_number<T> ? 2 * count : count); ++i) {
    faults |= std::isfinite(parts[i]) ? 0 : 1;
  }
  return faults == 0;
}

/// Zeroes what lies above the diagonal of a dense square matrix, or what lies below it.
template <class T>
void clear_triangle(T* a, int64_t n, bool upper) {
  for (int64_t j = 0; j < n; ++j, a += n) {
    std::fill(upper ? a : a + j + 1, upper ? a + j : a + n, T());
  }
}

/// The sizes before those of the matrices, and their product.
[[nodiscard]] Dims batch_sizes(const Tensor& x);
[[nodiscard]] int64_t batch_count(const Tensor& x);

/// Dense matrices in column-major order, with a spare column after the last. OpenBLAS's complex
/// `gemv` reads one step beyond its vector, which the reductions from the right make a row.
[[nodiscard]] Tensor allocate_column_major(const Shape& shape, DType dtype);
[[nodiscard]] Tensor column_major_copy(const Tensor& x);

/// Throws ValueError, saying of matrix number `index` in a batch of these sizes that it has the
/// `problem`: "is singular".
[[noreturn]] void refuse_matrix(const Dims& batch, int64_t index, std::string_view problem);

/// Where the matrices of a tensor of any strides lie, once it is broadcast to a batch.
class Matrices {
 public:
  Matrices(const Tensor& x, const Dims& batch);

  /// Matrix number `index`, counted in row-major order.
  template <class T>
  [[nodiscard]] T* at(int64_t index) const {
    int64_t offset = 0;
    for (size_t dim = sizes_.size() - 1; dim > 0; --dim) {
      offset += index % sizes_[dim] * strides_[dim];
      index /= sizes_[dim];
    }
    return reinterpret_cast<T*>(data_) + offset + (index * strides_[0]);
  }

  /// The distance from each matrix to the next, if that is always the same.
  [[nodiscard]] std::optional<int64_t> even_step() const {
    return sizes_.size() == 1 ? std::optional(strides_[0]) : std::nullopt;
  }

  /// How many neighbours in the batch are one and the same matrix.
  [[nodiscard]] int64_t repeats() const { return strides_.back() == 0 ? sizes_.back() : 1; }

  [[nodiscard]] Matrices transposed() const;

  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

 private:
  std::byte* data_;
  /// Of the batch, with dimensions merged where their strides allow. There is at least one.
  Dims sizes_;
  Dims strides_;
};

}  // namespace strata::cpu::linalg
