#pragma once

#include <strata/autograd/detail/node.h>

// Nodes for calls that are recorded without being made, since two tensors share their elements.
namespace strata::autograd {

/// The edge of `view`, as a read of its region of `source`.
[[nodiscard]] Edge record_as_view(const Tensor& view, const Tensor& source);

/// The new edge of `base`, as its old value with the region of `part` replaced by `part`.
[[nodiscard]] Edge record_as_scatter(const Tensor& base, const Tensor& part);

}  // namespace strata::autograd
