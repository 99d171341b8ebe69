#pragma once

#include <strata/core/tensor.h>

#include <span>

namespace strata::detail {

struct OwnedTensor {
  /// Null or undefined for none.
  const Tensor* tensor = nullptr;
  size_t owner = 0;
};

/// For each tensor, false only if `may_overlap` would be false of it and any tensor of another
/// owner. It sorts rather than compare each pair, and records no guard.
[[nodiscard]] SmallVector<bool, 8> may_overlap_others(std::span<const OwnedTensor> tensors);

}  // namespace strata::detail
