#pragma once

#include <strata/ops/detail/optimizer_steps.h>

#include <array>

namespace strata::cpu {

/// A parameter, its gradient, and then its buffers, of which any may be undefined. They may have
/// any strides, and overlap in any way: all are read first, and then written in this order.
using StepOperands = std::array<Tensor, 5>;

void take_step(const StepOperands& operands, const detail::SgdStep& step);
void take_step(const StepOperands& operands, const detail::AdamStep& step);
void take_step(const StepOperands& operands, const detail::RmspropStep& step);

}  // namespace strata::cpu
