#pragma once

#include <cstdint>

namespace strata::cpu {

/// Elements laid out by two strides, which may be 0.
template <class T>
struct Matrix {
  [[nodiscard]] const T* at(int64_t row, int64_t column) const {
    return data + (row * row_stride) + (column * column_stride);
  }
  /// The part that starts at an element. That of no matrix is again none.
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    return {data == nullptr ? nullptr : at(row, column), row_stride, column_stride};
  }

  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// The task `c = alpha * a @ b + beta * addend`, where `a` is [m, k], `b` is [k, n], and no size is
/// 0.
template <class T>
struct Gemm {
  /// The number of multiplications. A double, since expanded operands can make it overflow.
  [[nodiscard]] double work() const { return static_cast<double>(m * n) * static_cast<double>(k); }

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix<T> a;
  Matrix<T> b;
  /// Its rows are contiguous. It may have no data, and may be `c` itself.
  Matrix<T> addend;
  T alpha{};
  T beta{};
  /// Contiguous.
  T* c = nullptr;
};

/// How many multiplications make a thread worth its start.
inline constexpr double gemm_work_per_thread = 1 << 18;

// Strata's own kernel. It takes any strides and has next to no fixed cost.
void gemm(const Gemm<float>& task);
void gemm(const Gemm<double>& task);
void gemm(const Gemm<int64_t>& task);

}  // namespace strata::cpu
