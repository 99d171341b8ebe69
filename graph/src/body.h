#pragma once

#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/ports.h>
#include <strata/graph/graph.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace strata::detail {

/// What the handles of one graph share. It owns the nodes, in a doubly linked list.
struct GraphBody {
  explicit GraphBody(ShapeEnv shape_env);
  GraphBody(const GraphBody&) = delete;
  GraphBody& operator=(const GraphBody&) = delete;
  ~GraphBody();

  /// Makes a node before `position`, and enters it among the users of its operands.
  Node& insert(Node& position, Node::Kind kind, std::string_view name,
               std::vector<Operand> operands);
  void remove(Node& node);
  void set_operands(Node& node, std::vector<Operand> operands);
  /// Replaces each port through which `source` is read, other than by `spared`, by `change(port)`.
  void redirect_uses(Node& source, const Node* spared, const std::function<Port(Port)>& change);

  /// "body_graph_0", then "body_graph_1", for an argument called "body".
  [[nodiscard]] std::string subgraph_name(std::string_view argument);

  void require_own(const Node& node) const;
  void require_own(std::span<const Operand> operands) const;

  ShapeEnv env;
  Node* first = nullptr;
  Node* output = nullptr;
  std::vector<Node*> inputs;
  /// Every name given so far, with how often it was asked for.
  std::unordered_map<std::string, int> name_counts;

  /// Made by the first run, and dropped by each edit.
  std::shared_ptr<const Interpreter> interpreter;
  std::mutex interpreter_mutex;
  std::shared_ptr<Executor> executor;

 private:
  static void link(Node& user, Node::Use use);
  static void unlink(Node& source, uint32_t place);

  [[nodiscard]] std::string unique_name(std::string_view wanted);
};

/// Whether a call matters beyond its results and its declared writes.
[[nodiscard]] bool has_effects(const Node& node, const Op& op);

}  // namespace strata::detail
