#include "lower/reinterpretation.h"

#include "ir/geometry.h"

namespace strata::planning {
namespace {

bool can_tell_a_copy(const Graph& graph, const detail::Aliases& aliases, const Node& node) {
  const detail::MemoryUse& use = aliases.use_of(node);
  int64_t handles = use.is_outside ? 1 : 0;
  detail::for_each_port(graph.output().operands(), [&](const Port& port) {
    handles += aliases.may_share(*port.node, node) ? 1 : 0;
  });
  return aliases.may_change(node) || use.is_addressed || handles > 1;
}

/// All the elements of a dense view, in the order of memory.
View as_rigid_vector(const View& view) {
  return {view.buffer, {{view.spec.numel()}, {1}, view.spec.dtype, view.spec.offset}, true};
}

}  // namespace

bool is_reinterpretation(const Node& node) {
  bool differs = false;
  if (node.op() && node.op()->has_tag(Tag::view)) {
    for_each_result(node, [&](const Port& port) {
      differs |= port.spec()->dtype != node.operands()[0].ports()[0].spec()->dtype;
    });
  }
  return differs;
}

bool lower_as_copy(Lowering& to, const Graph& graph, const detail::Aliases& aliases,
                   const Node& node) {
  static const Op reinterpret = get_op("strata::reinterpret");
  const Port result(const_cast<Node&>(node));  // A port does not change its node.
  const View source = to.view_of(node.operands()[0].ports()[0]);
  if (can_tell_a_copy(graph, aliases, node) || is_empty(source.spec) || !source.spec.is_dense()) {
    return false;
  }
  const View copy = to.program.add_temporary(settled(*result.spec()));
  to.emit({.name = step_name(*node.op()),
           .work = KernelCall{{reinterpret, {{.reads = {0}}, {.literal = copy.spec.dtype}}}, {0}},
           .reads = {as_rigid_vector(source)},
           .writes = {as_rigid_vector(copy)}});
  to.place(result, copy);
  return true;
}

}  // namespace strata::planning
