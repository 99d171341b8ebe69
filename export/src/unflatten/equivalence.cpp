#include "unflatten/equivalence.h"

#include <fmt/ranges.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/subgraph.h>

#include "rewrite/fragment.h"
#include "tensors.h"

namespace strata::detail {
namespace {

/// What the text of a graph leaves out.
std::string held_values(const Node& node) {
  std::string key = node.kind() == Node::Kind::constant ? constant_key(node.constant()) : "";
  for (const Operand& operand : node.operands()) {
    const Value* const literal = operand.literal();
    if (literal == nullptr) {
      continue;
    }
    if (const Subgraph* const body = Subgraph::find(*literal)) {
      key += fmt::format("{}", fmt::join(body->numbers(), ","));
      for (const Node* const inner : body->graph().nodes()) {
        key += held_values(*inner);
      }
    } else if (literal->kind() == Value::Kind::callable ||
               literal->kind() == Value::Kind::generator) {
      key += fmt::format("{}", static_cast<const void*>(&node));  // No telling if two are equal.
    }
  }
  return key;
}

void forget_modules(const Graph& graph) {
  for (Node* const node : graph.nodes()) {
    node->modules.clear();
    for (const Subgraph* const body : subgraphs_of(*node)) {
      forget_modules(body->graph());
    }
  }
}

/// Its text, without the calls of modules that its nodes came from.
std::string body_text(const Subgraph& body) {
  const Graph bare = body.graph().clone();
  forget_modules(bare);
  return to_string(bare);
}

}  // namespace

std::string equivalence_key(const Routine& routine) {
  std::string key = to_string(routine.inputs.structure()) + to_string(routine.outputs.structure()) +
                    routine.deferred_write;
  std::unordered_map<const Node*, size_t> positions;
  for (const Node* const node : routine.graph.nodes()) {
    positions.emplace(node, positions.size());
    const auto callee = routine.callees.find(node);
    key += fmt::format("\n{} {}{} {} {} {} ", fmt::underlying(node->kind()),
                       node->op() ? node->op()->full_name() : "", node->target(),
                       fmt::ptr(callee != routine.callees.end() ? callee->second.get() : nullptr),
                       node->without_grad, fmt::join(node->defined_symbols(), ","));
    key += to_string(precision_note(*node));
    if (node->kind() == Node::Kind::input && std::holds_alternative<Value>(node->results()[0])) {
      key += to_string(std::get<Value>(node->results()[0]));
    }
    for (const Operand& operand : node->operands()) {
      key += operand.is_list() ? "|[" : "|";
      for (const Port& port : operand.ports()) {
        key += port.node == nullptr ? "none,"
                                    : fmt::format("{}.{}.{},", positions.at(port.node), port.result,
                                                  port.item.value_or(0));
      }
      if (const Value* const literal = operand.literal()) {
        const Subgraph* const body = Subgraph::find(*literal);
        key += body != nullptr ? body_text(*body) : to_string(*literal);
      }
    }
    key += held_values(*node);
  }
  return key;
}

void note_other_call(const Routine& kept, const Routine& other) {
  const std::vector<Node*> nodes = kept.graph.nodes();
  const std::vector<Node*> twins = other.graph.nodes();
  SpecsByPort specs;
  bool differs = false;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Port& port : rewriting::result_ports(*nodes[i])) {
      const TensorSpec* const spec = Port(*twins[i], port.result, port.item).spec();
      if (spec != nullptr && port.spec() != nullptr) {
        specs.emplace(to_string(port), *spec);
        differs = differs || !identical(*spec, *port.spec());
      }
    }
  }
  if (differs) {
    kept.other_calls->push_back(std::move(specs));
  }
}

}  // namespace strata::detail
