#pragma once

#include <strata/core/tensor.h>

namespace strata::autograd {

/// Gives `to` the place that the leaf `from` has on the tape. It gets the hooks, and the gradients
/// of the calls that are already recorded, in its own dtype and on its own device. The two are one
/// tensor if that has been converted in place. Does nothing unless `from` is a leaf that requires
/// grad.
void move_leaf(const Tensor& from, const Tensor& to);

}  // namespace strata::autograd
