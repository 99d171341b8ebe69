#pragma once

#include "pointwise/block.h"

// Loops for pointwise operators that have no vector form.
namespace strata::cpu {

/// Applies `formula` to one pair of elements at a time. A lone input is passed twice.
template <class T, class F>
void map_scalar_pairs(const Block& block, const F& formula) {
  const size_t second = block.in[1] != nullptr ? 1 : 0;
  const auto* const a = static_cast<const T*>(block.in[0]);
  const auto* const b = static_cast<const T*>(block.in[second]);
  for (int64_t i = 0; i != block.count; ++i) {
    static_cast<T*>(block.out)[i] =
        static_cast<T>(formula(a[block.repeats(0) ? 0 : i], b[block.repeats(second) ? 0 : i]));
  }
}

/// The same for any floating dtype, with a formula that takes doubles.
template <class F>
void map_in_double(const Block& block, const F& formula) {
  if (block.compute_dtype == DType::float64) {
    map_scalar_pairs<double>(block, formula);
  } else {
    map_scalar_pairs<float>(block, formula);
  }
}

}  // namespace strata::cpu
