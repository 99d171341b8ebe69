#pragma once

#include <strata/graph/detail/ports.h>
#include <strata/graph/graph.h>

#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

// Edits for a pass that has settled everything about its new nodes, so that they inherit nothing.
namespace strata::detail {

/// For each input, where its argument must lie, if the graph says.
[[nodiscard]] std::vector<std::optional<Device>> input_devices(const Graph& graph);

/// Whether `trace` made it, so that no program or module keeps a record of its calls.
[[nodiscard]] bool is_plain_trace(const Graph& graph);
void set_plain_trace(Graph& graph);

/// What the call signatures of a program say about its graph.
struct PreservedCalls {
  explicit PreservedCalls(const Graph& graph);

  [[nodiscard]] bool has(const ModuleFrame& frame) const {
    return frames.contains({frame.path, frame.call});
  }

  std::set<std::pair<std::string, int64_t>> frames;
  std::unordered_set<Port, PortHash> ports;
};

/// `insert_copy` of a node whose results, modules and grad mode are right as they are.
Node& insert_settled(Graph& graph, Node& position, const Node& original,
                     std::vector<Operand> operands);

/// `replace_uses` for a port whose node is to be erased, so no call signature goes on naming it.
/// `to` must suit the readers. `verify` does not run them again, which could add guards.
void hand_over(Graph& graph, const Port& from, const Port& to);

}  // namespace strata::detail
