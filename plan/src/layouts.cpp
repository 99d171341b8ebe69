#include <strata/graph/detail/aliases.h>

#include "buffers.h"
#include "plan_builder.h"

namespace strata::planning {
namespace {

/// The specs of the tensors among the results of `node`.
detail::PortMap<TensorSpec> tensor_results(Node& node) {
  detail::PortMap<TensorSpec> specs;
  for (uint32_t r = 0; r < node.results().size(); ++r) {
    if (const auto* const single = std::get_if<TensorSpec>(&node.results()[r])) {
      specs.emplace(Port(node, r), *single);
    } else if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&node.results()[r])) {
      for (uint32_t item = 0; item < list->size(); ++item) {
        specs.emplace(Port(node, r, item), (*list)[item]);
      }
    }
  }
  return specs;
}

class LayoutPropagation {
 public:
  explicit LayoutPropagation(PlanBuilder& builder)
      : builder_(builder), aliases_(builder.graph, detail::Aliases::Unknown::does_not_alias) {}

  void visit(Node& node) {
    bool reads_new_layout = false;
    bool knows_sizes = true;
    detail::for_each_port(node.operands(), [&](const Port& port) {
      reads_new_layout = reads_new_layout || builder_.traced_layouts.contains(port);
      knows_sizes = knows_sizes && known_spec(port) != nullptr;
    });
    // A routine sees to its own operands.
    if (!reads_new_layout || builder_.routines.contains(&node)) {
      return;
    }
    const std::optional<Op> op = node.op();
    if (!op || !knows_sizes || shows_layout(node, *op) || !try_new_layouts(node, *op)) {
      restore_operands(node);
    }
  }

 private:
  /// Whether the layout of an operand might reach the values of the results, or the caller.
  [[nodiscard]] bool shows_layout(const Node& node, const Op& op) const {
    const detail::MemoryUse& use = aliases_.use_of(node);
    const bool is_view = op.has_tag(Tag::view) || op.has_tag(Tag::hides_view);
    return !is_ordinary_call(node) || !op.has_shape_rule() || op.has_tag(Tag::random) ||
           op.has_tag(Tag::data_dependent) || op.has_tag(Tag::addresses_storage) ||
           (is_view && (use.is_returned || use.is_addressed));
  }

  /// Has the shape rule describe the results again. It may refuse, as that of `view` does.
  bool try_new_layouts(Node& node, const Op& op) {
    Node* again = nullptr;
    try {
      again =
          &builder_.graph.insert_call(node, op, {node.operands().begin(), node.operands().end()});
    } catch (const ShapeError&) {
      return false;
    }
    for (const auto& [port, traced] : tensor_results(node)) {
      const Port twin(*again, port.result, port.item);
      if (!identical(twin.spec()->strides, traced.strides)) {
        builder_.traced_layouts.emplace(twin, traced);
      }
    }
    builder_.graph.replace(node, *again);
    return true;
  }

  void restore_operands(Node& node) {
    const std::vector<Operand> operands = detail::map_ports(node.operands(), [&](const Port& port) {
      return builder_.traced_layouts.contains(port) ? restored(port, node) : port;
    });
    for (size_t i = 0; i < operands.size(); ++i) {
      builder_.graph.set_operand(node, i, operands[i]);
    }
  }

  /// A copy that lies as the traced value did, but for any gaps and repeats. Readers share it.
  Port restored(const Port& port, Node& reader) {
    Port& copy = copies_[port];
    if (copy.node == nullptr) {
      const TensorSpec& traced = builder_.traced_layouts.at(port);
      const TensorSpec spec = traced.is_dense()
                                  ? TensorSpec(traced.shape, traced.strides, traced.dtype)
                                  : traced.like(traced.dtype);
      copy = builder_.add_step(reader, "restore layout", {port}, spec, [spec](Arguments args) {
        return Values{copy_as(args[0].as<Tensor>(), spec)};
      });
    }
    return copy;
  }

  PlanBuilder& builder_;
  detail::Aliases aliases_;
  detail::PortMap<Port> copies_;
};

}  // namespace

void propagate_layouts(PlanBuilder& builder) {
  LayoutPropagation propagation(builder);
  for (Node* const node : builder.graph.nodes()) {
    propagation.visit(*node);
  }
}

}  // namespace strata::planning
