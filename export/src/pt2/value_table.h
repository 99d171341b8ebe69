#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "json.h"

namespace strata::pt2 {

/// A graph in the file's notation, short of its tables. It may use values of the graphs around it.
struct JsonGraph {
  Array inputs;
  Array nodes;
  Array outputs;
};

/// The named values of a file. Each name is unique in the whole of it, so nodes can move into a
/// subgraph as they are.
class ValueTable {
 public:
  ValueTable() = default;
  /// With the values of a graph that was read.
  explicit ValueTable(const Json& graph);

  [[nodiscard]] const Json& meta_of(const std::string& name) const { return entry(name).meta; }

  /// A Python identifier that resembles `stem`.
  [[nodiscard]] std::string new_name(std::string_view stem);

  /// Gives the argument that stands for the new value. `tag` is "as_tensor", "as_sym_int", ...
  [[nodiscard]] Json add(std::string_view stem, const std::string& tag, Json meta);

  /// Gives each of `json_graphs` an input for every outside value that any of them uses, and lists
  /// those.
  [[nodiscard]] Array close(const std::vector<JsonGraph*>& json_graphs) const;

  /// Moves the nodes that are marked "strata_without_grad" into regions, and adds the tables.
  [[nodiscard]] Json finish(JsonGraph json_graph);

  /// The argument that holds a subgraph.
  [[nodiscard]] Json subgraph(std::string_view stem, Json graph);

 private:
  struct Entry {
    Json argument;
    Json meta;
  };

  [[nodiscard]] const Entry& entry(const std::string& name) const;
  [[nodiscard]] bool belongs_in_region(const Json& node) const;
  [[nodiscard]] Json region(Array nodes);

  std::map<std::string, Entry> entries_;
  int64_t count_ = 0;
};

/// Values, be they tensors or integers, as the one list that a higher-order operator takes.
[[nodiscard]] Json list_of(const Array& arguments);

/// An argument of a node. One without a name is a higher-order operator's.
[[nodiscard]] Json node_input(std::string_view name, Json argument, bool is_keyword = false);

}  // namespace strata::pt2
