#pragma once

#include <strata/graph/graph.h>

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace strata::detail {

class Interpreter;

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

  void require_own(const Node& node) const;
  void require_own(std::span<const Operand> operands) const;

  ShapeEnv env;
  Node* first;
  Node* output;
  std::vector<Node*> inputs;
  /// Every name given so far, with how often it was asked for.
  std::unordered_map<std::string, int> name_counts;

  /// Made by the first run, and dropped by each edit.
  std::shared_ptr<const Interpreter> interpreter;
  std::mutex interpreter_mutex;

 private:
  [[nodiscard]] std::string unique_name(std::string_view wanted);
};

/// Calls `visit` on each port among `operands` that is not null.
template <class Operands, class Visit>
void for_each_port(Operands&& operands, const Visit& visit) {
  for (auto& operand : operands) {
    for (auto& port : operand.ports()) {
      if (port.node != nullptr) {
        visit(port);
      }
    }
  }
}

/// Calls `visit` on each symbolic number in a literal.
template <class Visit>
void for_each_symbolic(const Value& literal, const Visit& visit) {
  if (literal.is_number() && literal.as<Scalar>().is_symbolic()) {
    visit(literal.as<Scalar>());
  } else if (literal.kind() == Value::Kind::sym_int_list) {
    for (const SymInt size : literal.as<Shape>()) {
      if (size.is_symbolic()) {
        visit(Scalar(size));
      }
    }
  }
}

/// The symbols in the literals of `node`.
[[nodiscard]] std::vector<Scalar> symbols_used_by(const Node& node);

}  // namespace strata::detail
