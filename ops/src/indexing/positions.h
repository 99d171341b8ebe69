#pragma once

#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/ops/indexing_rules.h>

#include "support/checks.h"

// What the operators that take tensors of positions have in common.
namespace strata {

[[nodiscard]] inline bool holds_positions(const TensorSpec& index) {
  return index.dtype == DType::int64 || index.dtype == DType::int32;
}

inline void require_positions(NamedSpec index) {
  if (!holds_positions(index.spec)) {
    throw TypeError("argument '{}' is {}, but must be int64 or int32", index.name,
                    index.spec.dtype);
  }
}

/// A column of where each example starts once a batch of `size` rows each is laid end to end.
[[nodiscard]] inline Tensor example_starts(SymInt batch_size, SymInt size, Device device) {
  return unsqueeze(arange(batch_size, {DType::int64, device}) * size, 1);
}

/// `index` as int64. Throws IndexError for a position outside `size`, which in a batch laid end to
/// end would reach another example.
[[nodiscard]] inline Tensor checked_positions(const Tensor& index, SymInt size) {
  return view(index_select(arange(size, {DType::int64, index.device()}), 0, flatten(index)),
              index.sym_sizes());
}

}  // namespace strata
