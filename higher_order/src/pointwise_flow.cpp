#include <strata/graph/detail/ports.h>
#include <strata/higher_order/detail/pointwise_flow.h>

#include <unordered_set>

namespace strata::detail {

std::optional<std::vector<bool>> pointwise_reach(const Subgraph& body,
                                                 std::span<Node* const> inputs) {
  if (body.writes()) {
    return std::nullopt;  // A write passes values on where no edge shows it.
  }
  std::unordered_set<const Node*> reached(inputs.begin(), inputs.end());
  const auto is_reached = [&](std::span<const Operand> operands) {
    bool found = false;
    for_each_port(operands, [&](const Port& port) { found |= reached.contains(port.node); });
    return found;
  };
  for (const Node* const node : body.graph().nodes()) {
    if (const std::optional<Op>& op = node->op(); op && is_reached(node->operands())) {
      if (!op->has_tag(Tag::pointwise)) {
        return std::nullopt;
      }
      reached.insert(node);
    }
  }
  const std::span<const Operand> outputs = body.graph().output().operands();
  std::vector<bool> results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i] = is_reached(outputs.subspan(i, 1));
  }
  return results;
}

}  // namespace strata::detail
