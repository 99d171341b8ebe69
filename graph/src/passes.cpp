#include <fmt/ranges.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/passes.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "body.h"

namespace strata {
namespace {

/// Whether a call does nothing but give its results, and the same ones each time.
bool is_pure(const Node& node, const Op& op) {
  return !op.schema().is_mutating() && !detail::has_effects(node, op);
}

bool is_mergeable(const Node& node, const detail::Aliases& aliases) {
  bool reads_changing_memory = false;
  detail::for_each_port(node.operands(), [&](const Port& port) {
    reads_changing_memory = reads_changing_memory || aliases.may_change(*port.node);
  });
  const bool takes_function = std::ranges::any_of(node.operands(), [](const Operand& operand) {
    return operand.literal() != nullptr && operand.literal()->kind() == Value::Kind::callable;
  });
  // A hook, say, is for this very tensor, and would see the gradients of both.
  const bool is_observed = std::ranges::any_of(node.users(), [](const Node* user) {
    return user->op() && user->op()->is_composite() && user->op()->schema().results.empty();
  });
  return node.op() && !takes_function && !is_observed && is_pure(node, *node.op()) &&
         node.defined_symbols().empty() && !reads_changing_memory && !aliases.may_change(node);
}

/// Equal for two calls that compute the same. Node names are unique, and literals print exactly,
/// with the kind of each number. A call of another module is another call, since that module may
/// come to be replaced.
std::string signature_of(const Node& node) {
  std::string signature = fmt::format("{}{}({})", node.without_grad ? "!" : "", node.op().value(),
                                      fmt::join(node.operands(), ","));
  signature += to_string(detail::precision_note(node));
  for (const ModuleFrame& frame : node.modules) {
    signature += frame.path.empty() ? "" : fmt::format("{:?}{}", frame.path, frame.call);
  }
  return signature;
}

bool is_in_call_signature(const Node& node) {
  return !detail::GraphBody::of(node).edges_at(node).empty();
}

}  // namespace

size_t eliminate_dead_code(Graph& graph) {
  detail::verify_structure(graph);
  size_t removed = 0;
  std::unordered_set<int64_t> needed_symbols;
  const auto is_needed = [&](const Scalar& symbol) {
    return needed_symbols.contains(symbol.word());
  };
  std::vector<Node*> nodes = graph.nodes();
  std::ranges::reverse(nodes);
  for (Node* const node : nodes) {
    const bool is_removable =
        node->op() ? is_pure(*node, *node->op()) : node->kind() == Node::Kind::constant;
    if (is_removable && node->users().empty() && !is_in_call_signature(*node) &&
        std::ranges::none_of(node->defined_symbols(), is_needed)) {
      graph.erase(*node);
      ++removed;
      continue;
    }
    for (const Scalar& symbol : detail::symbols_used_by(*node)) {
      needed_symbols.insert(symbol.word());
    }
  }
  return removed;
}

size_t eliminate_common_subexpressions(Graph& graph) {
  detail::verify_structure(graph);
  size_t removed = 0;
  detail::Aliases aliases(graph);
  std::unordered_map<std::string, Node*> earlier;
  for (Node* const node : graph.nodes()) {
    if (!is_mergeable(*node, aliases) || is_in_call_signature(*node)) {
      continue;
    }
    const auto [entry, is_first] = earlier.emplace(signature_of(*node), node);
    Node& first = *entry->second;
    const detail::MemoryUse& kept = aliases.use_of(first);
    const detail::MemoryUse& dropped = aliases.use_of(*node);
    if (is_first || (&kept != &dropped && kept.is_returned && dropped.is_returned)) {
      continue;
    }
    aliases.join(first, *node);
    first.metadata.merge(node->metadata);
    detail::GraphBody::of(first).inherit(first, nullptr, true);  // It keeps what it has.
    graph.replace(*node, first);
    ++removed;
  }
  return removed;
}

}  // namespace strata
