#pragma once

#include <strata/export/program.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>

// Switching the modules of a graph between training and evaluation mode, by editing it.
namespace strata::detail {

/// By path, why a module cannot leave the mode that it is in. The others can switch at will.
using ModeObstacles = std::map<std::string, std::string, std::less<>>;
[[nodiscard]] ModeObstacles mode_obstacles(const ExportedProgram& program);

/// Throws ModuleError unless the module at `path` can be put in the mode `is_training`.
void check_switch(std::string_view path, const TrainingMode& mode, std::string_view obstacle,
                  bool is_training, bool with_parent);

/// Sets the mode arguments of some modules' calls, and has their batches counted or not. The graph
/// has been through `update_statistics_in_place`.
struct ModeSwitch {
  /// `path` is the module of the nodes that list none.
  void apply(Graph& graph, std::string_view path) const;

  /// The new mode of the module at a path, or null to leave it alone.
  std::function<const TrainingMode*(std::string_view)> mode_of;
  /// The path of the buffer that a node gives. Empty if it gives none.
  std::function<std::string_view(const Node&)> buffer_of;
  /// A node that gives the buffer at a path before a position. Null if there is no such buffer.
  std::function<Node*(const std::string&, Node&)> read_buffer;
};

}  // namespace strata::detail
