#pragma once

#include <strata/core/tensor.h>

#include <span>

namespace strata::autograd {

/// Has `gradients` compute the gradients of all of `followers` whenever it needs that of one of
/// `leaders`, which were computed earlier. No other thread may know the followers yet.
void add_companions(std::span<const Tensor> followers, std::span<const Tensor> leaders);

}  // namespace strata::autograd
