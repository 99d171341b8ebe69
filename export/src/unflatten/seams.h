#pragma once

#include <strata/nn/any_module.h>

#include <functional>
#include <string_view>

#include "unflatten/routine.h"

// Where a user's code stands between the graphs of a parent and its child.
namespace strata::detail {

/// `given`, in the layout `wanted` that `graph` was traced with for a result of `node`. `source`
/// says who made it.
[[nodiscard]] Tensor relaid(const Graph& graph, const Node& node, const TensorSpec& wanted,
                            const Tensor& given, std::string_view source);

using RoutineRun = std::function<Values(Values)>;

/// `run(args)` between the hooks of `module`, for the module call `node` of `caller`.
[[nodiscard]] Values run_with_hooks(const nn::AnyModule& module, const Routine& caller,
                                    const Node& node, Values args, const RoutineRun& run);

}  // namespace strata::detail
