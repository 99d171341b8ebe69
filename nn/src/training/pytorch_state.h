#pragma once

#include <strata/core/tensor_map.h>

#include <string_view>

namespace strata::nn {

/// Gives the state of one of PyTorch's optimisers the keys and dtypes of Strata's `optimizer`, such
/// as "AdamW". Other state is returned as it is. What has no counterpart keeps its key, so that the
/// optimiser refuses it; but a setting that would change the formula throws StateError here.
[[nodiscard]] TensorMap as_native_state(const TensorMap& state, std::string_view optimizer);

}  // namespace strata::nn
