#include "conjugates.h"

#include <strata/graph/detail/ports.h>

#include <set>
#include <unordered_map>

#include "graph_writer.h"

namespace strata::pt2 {
namespace {

/// Whether PyTorch's result is sure to share the memory of the first operand.
bool is_sure_view(const Op& op) {
  static const std::set<std::string_view> may_copy{
      "aten::contiguous", "aten::flatten",      "aten::ravel",       "aten::reshape",
      "aten::reshape_as", "aten::resolve_conj", "aten::resolve_neg", "aten::to"};
  const Schema& schema = op.schema();
  return !schema.results.empty() && schema.aliased_argument(0) == 0 &&
         !may_copy.contains(op.name());
}

/// What a tensor views in PyTorch, and which conjugation stands between them, if any.
struct ViewedMemory {
  const Node* base;
  uint32_t result;
  /// The position of that conjugation in the graph.
  std::optional<size_t> conjugated_at = std::nullopt;
};

}  // namespace

bool is_lazy_conjugation(Node& node) {
  static const std::set<std::string_view> names{"aten::_conj", "aten::adjoint", "aten::conj",
                                                "aten::mH", "aten::matrix_H"};
  return node.op() && names.contains(node.op()->name()) && Port(node).spec() != nullptr &&
         is_complex(Port(node).spec()->dtype);
}

void refuse_lazy_writes(const Graph& graph) {
  std::unordered_map<const Node*, ViewedMemory> views;
  std::map<std::pair<const Node*, uint32_t>, size_t> last_writes;
  const auto memory_of = [&](const Port& port) {
    const auto found = views.find(port.node);
    return found != views.end() ? found->second : ViewedMemory{port.node, port.result};
  };
  size_t position = 0;
  for (Node* const node : graph.nodes()) {
    ++position;
    for (size_t i = 0; i < node->operands().size(); ++i) {
      const bool is_written = node->op() && node->op()->schema().arguments[i].is_written();
      for (const Port& port : node->operands()[i].ports()) {
        const auto [base, result, conjugated_at] = memory_of(port);
        const auto write = last_writes.find({base, result});
        if (conjugated_at &&
            (is_written || (write != last_writes.end() && write->second > *conjugated_at))) {
          throw IoError(
              "it writes to memory that a tensor shares with its conjugate, but Strata's "
              "conjugates "
              "are copies; clone the conjugate, or call run_decompositions() before saving");
        }
      }
    }
    for (size_t i = 0; node->op() && i < node->operands().size(); ++i) {
      for (const Port& port : node->operands()[i].ports()) {
        if (node->op()->schema().arguments[i].is_written()) {
          last_writes[{memory_of(port).base, memory_of(port).result}] = position;
        }
      }
    }
    if (node->op() && is_sure_view(*node->op()) && node->operands()[0].ports().size() == 1) {
      ViewedMemory memory = memory_of(node->operands()[0].ports()[0]);
      if (!memory.conjugated_at && is_lazy_conjugation(*node)) {
        memory.conjugated_at = position;
      }
      views.emplace(node, memory);
    }
    for (const Subgraph* const body : subgraphs_of(*node)) {
      refuse_lazy_writes(body->graph());
    }
  }
}

void GraphWriter::write_conjugate(Node& node) {
  const TensorSpec& spec = *Port(node).spec();
  Json self = argument(node.operands()[0]);
  if (!node.op()->name().ends_with("conj") && spec.dim() > 0) {
    TensorSpec transposed = *node.operands()[0].ports()[0].spec();
    std::swap(transposed.shape[spec.dim() - 2], transposed.shape.back());
    std::swap(transposed.strides[spec.dim() - 2], transposed.strides.back());
    self = add_call("aten::mT", {{"self", self}}, transposed);
  }
  define(node, add_call("aten::conj_physical", {{"self", self}}, spec));
}

/// Only `view_as_real` and `view_as_complex` pass a gradient on.
void GraphWriter::write_reinterpret(Node& node) {
  const TensorSpec& spec = *Port(node).spec();
  const TensorSpec& given = *node.operands()[0].ports()[0].spec();
  const auto reshaped = [&](const Json& tensor, const TensorSpec& result) {
    const std::vector<Scalar> sizes(result.shape.begin(), result.shape.end());
    return add_call("aten::reshape", {{"self", tensor}, {"shape", number_list(sizes)}}, result);
  };
  const auto pairs_of = [](const TensorSpec& whole) {
    Shape shape = whole.shape;
    shape.push_back(2);
    return TensorSpec(shape, to_real(whole.dtype));
  };
  Json copy = add_call("aten::clone",
                       {{"self", argument(node.operands()[0])},
                        {"memory_format", write_literal(MemoryFormat::contiguous)}},
                       {given.shape, given.dtype});
  if (to_real(given.dtype) != to_real(spec.dtype)) {
    copy =
        add_call("aten::view.dtype", {{"self", copy}, {"dtype", write_literal(spec.dtype)}}, spec);
  } else if (is_complex(given.dtype) && !is_complex(spec.dtype)) {
    copy = reshaped(add_call("aten::view_as_real", {{"self", copy}}, pairs_of(given)), spec);
  } else if (given.dtype != spec.dtype) {
    copy = add_call("aten::view_as_complex", {{"self", reshaped(copy, pairs_of(spec))}}, spec);
  }
  define(node, std::move(copy));
}

}  // namespace strata::pt2
