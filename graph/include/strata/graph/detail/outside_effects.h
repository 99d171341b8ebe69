#pragma once

#include <strata/graph/graph.h>

#include <functional>
#include <string>

// What a traced function does to state that it captures.
namespace strata::detail {

/// Code that a graph runs on the host, in the place of a traced call such as an optimiser's step.
[[nodiscard]] CallablePtr host_function(std::string name, std::function<Values(Arguments)> run);

// These are composites, so modes see what the code does, as they would in a plain call.

/// `host::call(Callable function, Tensor(a!)[] tensors) -> ()`
[[nodiscard]] const Op& host_call_op();
/// `host::read(Callable function) -> Tensor`
[[nodiscard]] const Op& host_read_op();

[[nodiscard]] inline bool is_host_op(const Op& op) { return op.name().starts_with("host::"); }

/// Whether `node` only tests the state that the graph was traced in, and throws GuardError.
[[nodiscard]] bool is_host_guard(const Node& node);
inline constexpr std::string_view host_guard_name = "guard";

/// Completes "the graph ...". Empty unless it writes to a constant or runs code on the host.
[[nodiscard]] std::string outside_effect_of(const Graph& graph);

/// Notes that the function behind the graph never went by the strides of `input`.
void free_strides(const Node& input);

}  // namespace strata::detail
