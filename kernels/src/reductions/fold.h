#pragma once

#include <strata/ops/combine.h>

#include <cstdint>

// The vector loops beneath the reductions, for float, double and int64.
namespace strata::cpu {

/// Every count must be at least 1. The order of the operations depends on the counts alone.
template <class T>
struct FoldLoops {
  /// Folds adjacent elements into one.
  T (*run)(const T* data, int64_t count);
  /// Folds each of `width` adjacent columns down `rows` rows.
  void (*columns)(const T* data, int64_t rows, int64_t row_stride, int64_t width, T* results);
  /// The index of the first element that equals `value`, or that is NaN. There must be one.
  int64_t (*find)(const T* data, int64_t count, T value);
};

/// The loops as compiled for this processor. There are none for products.
template <class T>
[[nodiscard]] const FoldLoops<T>& fold_loops(Combine how);

}  // namespace strata::cpu
