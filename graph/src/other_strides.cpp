#include "other_strides.h"

#include <strata/core/detail/has_strides.h>
#include <strata/graph/detail/admission.h>
#include <strata/ops/detail/clone_in_order.h>

#include <algorithm>
#include <unordered_map>

#include "body.h"

namespace strata::detail {
namespace {

/// Whether other strides could make the call fail, or the `reshape` behind it copy.
bool needs_its_strides(const Op& op) {
  return op.name() == "aten::view" || op.has_tag(Tag::hides_view) || op.is_composite();
}

/// The inputs whose memory is tied to their layout by something other than a call.
std::unordered_set<const Node*> with_fixed_geometry(const Graph& graph) {
  std::unordered_set<const Node*> fixed;
  for (const Node* const input : graph.inputs()) {
    if (input->aliased_input) {
      fixed.insert({input, graph.inputs()[*input->aliased_input]});
    }
  }
  std::erase_if(fixed, [](const Node* input) { return !input->depends_on_aliasing; });
  return fixed;
}

}  // namespace

OtherStrides::OtherStrides(const Graph& graph, const Aliases& aliases) {
  const std::unordered_set<const Node*> fixed = with_fixed_geometry(graph);
  std::unordered_set<const MemoryUse*> free;
  for (const Node* const input : graph.inputs()) {
    const std::optional<InputPlace>& place = GraphBody::of(*input).place_of(*input);
    if (place && place->has_free_strides && aliases.may_change(*input) &&
        !aliases.use_of(*input).is_addressed && !fixed.contains(input)) {
      free.insert(&aliases.use_of(*input));
    }
  }
  if (free.empty()) {
    return;
  }
  // From the end, so that all uses of a view are known when the call that makes it is reached.
  constexpr size_t for_ever = SIZE_MAX;
  size_t next_write = for_ever;
  std::unordered_map<const Node*, size_t> last_uses;
  for_each_port(graph.output().operands(),
                [&](const Port& port) { last_uses[port.node] = for_ever; });
  const std::vector<Node*> nodes = graph.nodes();
  for (size_t position = nodes.size(); position-- > 0;) {
    const Node& node = *nodes[position];
    const std::optional<Op>& op = node.op();
    const size_t own_last_use = std::max(position, last_uses[&node]);
    bool writes = false;
    for (size_t i = 0; op && i < node.operands().size(); ++i) {
      for_each_port(node.operands().subspan(i, 1), [&](const Port& port) {
        const MemoryUse& use = aliases.use_of(*port.node);
        size_t last_use = own_last_use;
        bool is_tied = false;
        if (op->schema().arguments[i].is_written()) {
          writes = writes || use.is_outside;
          last_use = for_ever;
          is_tied = op->has_tag(Tag::changes_metadata) || op->is_composite() ||
                    !subgraphs_of(node).empty();
        } else if (!aliases.may_share(*port.node, node) || op->schema().is_mutating()) {
          last_use = position;
          is_tied = std::ranges::any_of(subgraphs_of(node), &Subgraph::writes);
          reads_.insert(&port);
        } else if (needs_its_strides(*op)) {
          is_tied = own_last_use == for_ever || own_last_use > next_write;  // A copy would show.
          reads_.insert(&port);
        }
        last_uses[port.node] = std::max(last_uses[port.node], last_use);
        if (!free.contains(&use)) {
          reads_.erase(&port);
        } else if (is_tied) {
          free.erase(&use);
        }
      });
    }
    next_write = writes ? position : next_write;
  }
  for (const Node* const input : graph.inputs()) {
    if (free.contains(&aliases.use_of(*input))) {
      inputs_.insert(input);
    }
  }
}

Values OtherStrides::Host::call(const Node& node, Values& args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const std::span<const Port> ports = node.operands()[i].ports();
    std::vector<Tensor> tensors(args[i].tensors().begin(), args[i].tensors().end());
    bool has_copy = false;
    for (size_t item = 0; item < std::min(ports.size(), tensors.size()); ++item) {
      if (!plan_.reads_.contains(&ports[item]) || ports[item].spec() == nullptr) {
        continue;
      }
      const TensorSpec& given = tensors[item].spec();
      const TensorSpec wanted(given.shape, expected_strides(*ports[item].spec(), given, bindings_),
                              given.dtype);
      if (!has_strides(given, wanted.strides)) {
        tensors[item] = clone_in_order(tensors[item], wanted.dim_order());
        has_copy = true;
      }
    }
    if (has_copy) {
      args[i] = args[i].is_tensor() ? Value(tensors[0]) : Value(std::move(tensors));
    }
  }
  return GraphHost::call(node, args);
}

}  // namespace strata::detail
