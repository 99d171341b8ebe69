#pragma once

#include <strata/export/program.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A *mode call* is one that training mode changes, as it does `dropout` and `batch_norm`. Its
// schema tells: it has a *mode argument*.
namespace strata::detail {

/// The position of `train`, `training`, `use_input_stats` or `dropout_p`.
[[nodiscard]] std::optional<size_t> mode_argument(const Op& op);

/// Whether its mode argument is a probability rather than a flag.
[[nodiscard]] bool is_attention(const Op& op);

/// A normalization is none unless it has running statistics.
[[nodiscard]] bool is_mode_call(const Op& op, Arguments args);
[[nodiscard]] bool is_mode_call(const Node& node);

/// The operand for the argument called `name`, or null if the operator has none.
[[nodiscard]] const Operand* operand_named(const Node& call, std::string_view name);

struct ModeCall {
  /// Whether it does what only training does. Attention without dropout does not.
  [[nodiscard]] bool is_training() const;
  /// For attention.
  [[nodiscard]] double dropout_p() const;

  const Node* node;
  /// That of the module that made it.
  std::string path;
  /// The node of the outermost graph in whose subgraph it stands, if it does.
  const Node* holder;
};

/// Those of `graph` and its subgraphs. A node that lists no module counts as that of `path`.
[[nodiscard]] std::vector<ModeCall> mode_calls(const Graph& graph, std::string_view path = "");

/// That of the module that made `node`, or `otherwise` if it lists none.
[[nodiscard]] std::string_view module_path(const Node& node, std::string_view otherwise);

/// Gives `node` an edited copy of each of its subgraphs that holds a mode call. Other graphs may
/// share the originals.
void edit_bodies(Graph& graph, Node& node, const std::function<void(Graph&)>& edit);

/// Has each mode call in a subgraph name a module of `program`. One that came from another
/// program's graph has that program's paths.
void adopt_bodies(ExportedProgram& program);

}  // namespace strata::detail
