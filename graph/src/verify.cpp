#include <strata/graph/graph.h>

#include <unordered_set>

#include "body.h"

namespace strata {
namespace {

/// The type of what `port` gives, or nothing if its node has no such result.
std::optional<Type> type_of(const Port& port) {
  const Node& node = *port.node;
  Type type;
  if (node.op()) {
    const std::vector<Parameter>& results = node.op()->schema().results;
    if (port.result >= results.size()) {
      return std::nullopt;
    }
    type = results[port.result].type;
  } else if (port.spec() == nullptr) {  // Other inputs are read through their symbols.
    return std::nullopt;
  }
  if (!port.item) {
    return type;
  }
  const bool is_beyond_end = !node.results().empty() && port.spec() == nullptr;
  return type.is_list && type.holds_tensors() && !is_beyond_end ? std::optional(Type())
                                                                : std::nullopt;
}

bool fits(const Operand& operand, const Type& wanted) {
  if (const Value* const literal = operand.literal()) {
    // A number may stand for a Tensor, and for an `int[N]`.
    return wanted.accepts(literal->kind()) ||
           (literal->is_number() && (wanted.is_list ? wanted.length > 0 : wanted.holds_tensors()));
  }
  if (operand.is_list() && !(wanted.is_list && wanted.holds_tensors())) {
    return false;
  }
  return std::ranges::all_of(operand.ports(), [&](const Port& port) {
    if (port.node == nullptr) {
      return operand.is_list() ? wanted.has_optional_elements : wanted.is_optional;
    }
    const Type given = type_of(port).value();
    return given.holds_tensors() == wanted.holds_tensors() &&
           given.is_list == (wanted.is_list && !operand.is_list());
  });
}

class Verifier {
 public:
  void visit(const Node& node) {
    detail::for_each_port(node.operands(), [&](const Port& port) {
      if (!defined_.contains(port.node)) {
        fail(node, fmt::format("it uses '{}', which comes later", port.node->name()));
      }
      if (!type_of(port)) {
        fail(node, fmt::format("'{}' has no such result as {}", port.node->name(), port));
      }
    });
    for (const Scalar& symbol : detail::symbols_used_by(node)) {
      if (!symbols_.contains(symbol.word()) && !example_of(symbol)) {
        fail(node, fmt::format("no earlier node defines the symbol {}", symbol));
      }
    }
    if (const std::optional<Op>& op = node.op()) {
      check_call(node, *op);
    }
    defined_.insert(&node);
    define(node.defined_symbols());
    if (node.kind() == Node::Kind::input) {
      define(detail::symbols_given_by(node));
    }
  }

 private:
  void define(std::span<const Scalar> symbols) {
    for (const Scalar& symbol : symbols) {
      symbols_.insert(symbol.word());
    }
  }

  [[noreturn]] static void fail(const Node& node, std::string_view reason) {
    throw GraphError("the node '{}' is invalid: {}", node.name(), reason);
  }

  static void check_call(const Node& node, const Op& op) {
    if (!op.is_defined()) {
      fail(node, fmt::format("{} is no longer defined", op));
    }
    for (size_t i = 0; i < node.operands().size(); ++i) {
      if (const Parameter& argument = op.schema().arguments[i];
          !fits(node.operands()[i], argument.type)) {
        fail(node, fmt::format("{} does not fit '{}' of {}", node.operands()[i], argument, op));
      }
    }
  }

  std::unordered_set<const Node*> defined_;
  std::unordered_set<int64_t> symbols_;
};

}  // namespace

void detail::verify_structure(const Graph& graph) {
  Verifier verifier;
  for (const Node* const node : graph.nodes()) {
    verifier.visit(*node);
  }
}

void Graph::verify() const {
  detail::verify_structure(*this);
  body_->check_results(false);
}

void Graph::update_results() {
  detail::verify_structure(*this);
  body_->interpreter.reset();
  body_->check_results(true);
}

}  // namespace strata
