#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/outside_effects.h>

#include <algorithm>

#include "body.h"

namespace strata::detail {

Aliases::Aliases(const Graph& graph, Unknown unknown) : unknown_(unknown) {
  for (const Node* const node : graph.nodes()) {
    indices_.emplace(node, parents_.size());
    parents_.push_back(parents_.size());
    uses_.push_back({.is_outside = !node->op() || is_host_op(*node->op())});
    if (const std::optional<Op>& op = node->op()) {
      add_call(*node, *op);
    } else if (node->kind() == Node::Kind::module_call) {
      add_module_call(*node);
    }
  }
  for_each_port(graph.output().operands(),
                [&](const Port& port) { uses_[group_of(*port.node)].is_returned = true; });
  writes_outside_ = std::ranges::any_of(
      uses_, [](const MemoryUse& use) { return use.is_outside && use.is_written; });
}

void Aliases::add_call(const Node& node, const Op& op) {
  const Schema& schema = op.schema();
  const bool may_hide_alias =
      op.has_tag(Tag::hides_view) || (unknown_ == Unknown::may_alias && op.is_composite());
  for (size_t i = 0; i < schema.arguments.size(); ++i) {
    const Parameter& argument = schema.arguments[i];
    for_each_port(node.operands().subspan(i, 1), [&](const Port& port) {
      MemoryUse& use = uses_[group_of(*port.node)];
      use.is_written = use.is_written || argument.is_written();
      use.is_addressed = use.is_addressed || (i == 0 && op.has_tag(Tag::addresses_storage));
      if (may_hide_alias || std::ranges::any_of(schema.results, [&](const Parameter& result) {
            return may_alias(result, argument);
          })) {
        join(*port.node, node);
      }
    });
  }
}

void Aliases::add_module_call(const Node& node) {
  if (unknown_ == Unknown::may_alias) {
    uses_.back().is_written = true;
    for_each_port(node.operands(), [&](const Port& port) { join(*port.node, node); });
  }
}

size_t Aliases::group_of(const Node& node) const {
  size_t index = indices_.at(&node);
  while (parents_[index] != index) {
    index = parents_[index];
  }
  return index;
}

void Aliases::join(const Node& a, const Node& b) {
  // The earlier node stays the root, so a chain of views is never more than one step deep.
  const auto [root, child] = std::minmax({group_of(a), group_of(b)});
  parents_[child] = root;
  MemoryUse& use = uses_[root];
  const MemoryUse& other = uses_[child];
  use = {.is_written = use.is_written || other.is_written,
         .is_returned = use.is_returned || other.is_returned,
         .is_addressed = use.is_addressed || other.is_addressed,
         .is_outside = use.is_outside || other.is_outside};
}

Port maker_of(Port port) {
  while (port.node->op() && port.node->op()->schema().results[port.result].is_written()) {
    const size_t argument = port.node->op()->schema().aliased_argument(port.result).value();
    port = port.node->operands()[argument].ports()[port.item.value_or(0)];
  }
  return port;
}

}  // namespace strata::detail
