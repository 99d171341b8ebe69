#pragma once

#include <strata/dispatch/op.h>

#include <functional>

#include "values.h"

namespace strata::bridge {

/// Replaces the arguments on the stack with the results.
using StackFunction = std::function<void(torch::jit::Stack&)>;

/// Runs `function` as the CPU kernel of `op`, on the arguments' own memory. Throws TorchError for
/// libtorch's errors.
[[nodiscard]] Values call_on_cpu(const Op& op, Arguments args, const StackFunction& function);

/// Runs it on meta tensors, as the shape rule. Throws ValueError if it refuses, or asks for data.
[[nodiscard]] ResultSpecs call_on_meta(const Op& op, Arguments args, const StackFunction& function);

}  // namespace strata::bridge
