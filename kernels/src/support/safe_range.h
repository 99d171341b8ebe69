#pragma once

#include <strata/core/tensor.h>

#include <algorithm>
#include <limits>

// Squares leave the range of a dtype long before their roots do. Kernels sum them plainly, test the
// sum, and only if it fails take the slower way that has room for any element.
namespace strata::cpu {

/// Beside a sum this large, terms that underflowed would not have counted.
template <class T>
inline constexpr T least_safe_sum =
    std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon() /
    std::numeric_limits<T>::epsilon();

/// Whether a sum of powers has lost nothing to overflow or underflow.
template <class T>
[[nodiscard]] bool in_safe_range(T total) {
  return total >= least_safe_sum<T> && total <= std::numeric_limits<T>::max();
}

/// The same for every element of a contiguous float32 or float64 tensor.
[[nodiscard]] inline bool all_in_safe_range(const Tensor& totals) {
  return totals.dtype() == DType::float64
             ? std::ranges::all_of(totals.borrowed_span<double>(), in_safe_range<double>)
             : std::ranges::all_of(totals.borrowed_span<float>(), in_safe_range<float>);
}

}  // namespace strata::cpu
