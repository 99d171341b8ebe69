#include <strata/graph/detail/aliases.h>
#include <strata/graph/passes.h>

#include <algorithm>
#include <set>

#include "plan_builder.h"

namespace strata::planning {
namespace {

bool is_foldable(const Node& node, const Op& op, const detail::Aliases& aliases) {
  bool reads_constants = true;
  detail::for_each_port(node.operands(), [&](const Port& port) {
    reads_constants = reads_constants && constant_of(port).defined();
  });
  const bool gives_tensors = std::ranges::none_of(
      node.results(), [](const ResultSpec& each) { return std::holds_alternative<Value>(each); });
  // The caller may write to what it is given, so each run must make that anew.
  const detail::MemoryUse& use = aliases.use_of(node);
  return reads_constants && gives_tensors && is_ordinary_call(node) && !op.has_tag(Tag::random) &&
         !use.is_returned && !use.is_written;
}

Value value_of(const Operand& operand) {
  if (!operand.is_list()) {
    return operand.literal() != nullptr ? *operand.literal() : Value(constant_of(operand));
  }
  std::vector<Tensor> tensors;
  for (const Port& port : operand.ports()) {
    tensors.push_back(constant_of(port));
  }
  return tensors;
}

void fold(Graph& graph, Node& node, const Op& op) {
  Values args;
  for (const Operand& operand : node.operands()) {
    args.push_back(value_of(operand));
  }
  const Values results = op.call(args);
  for (uint32_t r = 0; r < results.size(); ++r) {
    const std::span<const Tensor> tensors = results[r].tensors();
    for (uint32_t item = 0; item < tensors.size(); ++item) {
      graph.replace_uses({node, r, results[r].is_tensor() ? std::nullopt : std::optional(item)},
                         graph.add_constant(tensors[item]));
    }
  }
  // Freed at once, so that folding needs no more memory than a run would.
  std::set<Node*> sources;
  detail::for_each_port(node.operands(), [&](const Port& port) { sources.insert(port.node); });
  graph.erase(node);
  for (Node* const source : sources) {
    if (source->users().empty()) {
      graph.erase(*source);
    }
  }
}

}  // namespace

void fold_constants(PlanBuilder& builder) {
  eliminate_dead_code(builder.graph);
  const detail::Aliases aliases(builder.graph);
  for (Node* const node : builder.graph.nodes()) {
    if (const std::optional<Op> op = node->op(); op && is_foldable(*node, *op, aliases)) {
      fold(builder.graph, *node, *op);
    }
  }
}

}  // namespace strata::planning
