#include "plan_builder.h"

#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/graph/detail/numbers.h>

#include <algorithm>
#include <ranges>

namespace strata::planning {

Node& PlanBuilder::add_step(Node& position, std::string name, std::vector<Operand> operands,
                            TensorSpec result, detail::Routine routine) {
  Node& step = graph.insert_module_call(position, std::move(name), std::move(operands),
                                        {std::move(result)}, {});
  routines.emplace(&step, std::move(routine));
  return step;
}

Node& PlanBuilder::fuse(std::span<Node* const> nodes, std::vector<Operand> operands,
                        TensorSpec result, detail::Routine routine) {
  std::string name;
  for (const Node* const node : nodes) {
    name += (name.empty() ? "" : " + ") + step_name(*node);
  }
  Node& step = add_step(*nodes.back(), std::move(name), std::move(operands), std::move(result),
                        std::move(routine));
  graph.replace_uses(*nodes.back(), step);
  for (Node* const node : std::views::reverse(nodes)) {
    graph.erase(*node);
  }
  return step;
}

bool is_ordinary_call(const Node& node) {
  const std::optional<Op>& op = node.op();
  return op && detail::builtin_kernel(*op) != nullptr && !op->schema().is_mutating() &&
         node.defined_symbols().empty() && detail::symbols_used_by(node).empty();
}

Tensor constant_of(const Operand& operand) {
  const bool is_port = operand.literal() == nullptr && !operand.is_list();
  const Node* const source = is_port ? operand.ports()[0].node : nullptr;
  const Tensor tensor = source != nullptr ? source->constant() : Tensor();
  return tensor.defined() && !tensor.storage().is_exposed() ? tensor : Tensor();
}

const TensorSpec* known_spec(const Port& port) {
  const TensorSpec* const spec = port.node != nullptr ? port.spec() : nullptr;
  const bool is_known = spec != nullptr &&
                        std::ranges::none_of(spec->shape, &SymInt::is_symbolic) &&
                        std::ranges::none_of(spec->strides, &SymInt::is_symbolic);
  return is_known ? spec : nullptr;
}

std::string step_name(const Node& node) {
  const std::optional<Op>& op = node.op();
  return op ? std::string(op->schema().bare_name()) : node.target();
}

}  // namespace strata::planning
