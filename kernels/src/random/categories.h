#pragma once

#include <strata/core/tensor.h>

namespace strata::cpu {

/// For each row of `weights`, turns a row of float64 `fractions`, uniform on [0, 1), into indices
/// that are drawn in proportion to the weights. `out` is contiguous int64, in the shape of
/// `fractions`. Throws ValueError for weights that do not allow as many draws.
void pick_categories(const Tensor& weights, const Tensor& fractions, bool replacement,
                     const Tensor& out);

}  // namespace strata::cpu
