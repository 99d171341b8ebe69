#pragma once

#include <strata/autograd/detail/node.h>

#include <memory>

// Reading and changing a `grad()`. In a trace, that of a real tensor is left alone, and the graph
// does the same on each run.
namespace strata::autograd {

using SharedSlot = std::shared_ptr<GradSlot>;

[[nodiscard]] Tensor read_gradient(const SharedSlot& slot);
void store_gradient(const SharedSlot& slot, Tensor grad);

/// Whether a trace takes down what is done to `slot`.
[[nodiscard]] bool is_recorded(const GradSlot& slot);
/// Throws AutogradError unless a backward pass may add `grad` to `slot`.
void check_arrival(const GradSlot& slot, const Tensor& grad);
/// `grad` is in the slot's layout, and nothing else holds it.
void add_gradient(const SharedSlot& slot, Tensor grad);

}  // namespace strata::autograd
