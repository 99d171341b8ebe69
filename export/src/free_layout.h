#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tensor_spec.h>

#include <algorithm>

namespace strata::detail {

/// Whether each stride and the offset of an input are symbols. Its argument gives them their
/// values, and is taken as it lies.
[[nodiscard]] inline bool has_free_layout(const TensorSpec& input) {
  return is_symbol(input.offset) &&
         std::ranges::all_of(input.strides, [](SymInt stride) { return is_symbol(stride); });
}

}  // namespace strata::detail
