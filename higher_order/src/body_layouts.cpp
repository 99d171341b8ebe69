#include "body_layouts.h"

#include <strata/core/detail/has_strides.h>
#include <strata/graph/detail/aliases.h>

#include <algorithm>

#include "shared.h"

namespace strata::detail {
namespace {

bool may_tell_layouts(const CapturedFunction& function) {
  return std::ranges::any_of(function.subgraph.graph().nodes(), [](const Node* node) {
    return node->op() &&
           (node->op()->schema().is_mutating() || node->op()->has_tag(Tag::addresses_storage));
  });
}

/// Whether the graph holds only for the storage offset of the example of `input`.
bool fixes_offset(const Graph& graph, Node& input) {
  const TensorSpec* const spec = Port(input).spec();
  return spec != nullptr && std::ranges::any_of(graph.shape_env().guards(), [&](SymBool guard) {
           return std::ranges::count(symbols_of(guard), spec->offset.word(), &Scalar::word) > 0;
         });
}

/// For a call that can run plainly instead. Each row has its own offset, functionalize moves its
/// tensors to other memory, and only a real call shows which operands alias.
void require_no_surroundings(const Graph& graph, const Aliases& aliases) {
  const int levels = mode_depth(Key::functionalize);
  const bool is_moved =
      levels == 1 && current_mode(Key::functionalize)->key() == Key::functionalize;
  for (Node* const input : graph.inputs()) {
    if (input->depends_on_aliasing ||
        (aliases.use_of(*input).is_addressed &&
         (is_moved || (levels == 0 && fixes_offset(graph, *input))))) {
      throw TraceError("the function depends on the memory around an operand; pass it a clone");
    }
  }
}

}  // namespace

std::optional<Tensors> check_layouts(std::span<const CapturedFunction> functions,
                                     std::span<const Tensor> examples, const OperandNames& names,
                                     const Writable& writable) {
  if (writable.operands == 0 || std::ranges::none_of(functions, may_tell_layouts)) {
    return std::nullopt;
  }
  std::vector<MemoryUse> uses(writable.carried.size());
  const Graph& last = functions.back().subgraph.graph();
  std::optional<Aliases> aliases;
  for (const CapturedFunction& function : functions) {
    const Graph& graph = function.subgraph.graph();
    aliases.emplace(graph, Aliases::Unknown::does_not_alias);
    if (current_mode(Key::proxy) == nullptr && current_mode(Key::fake) == nullptr) {
      require_no_surroundings(graph, *aliases);
    }
    for (size_t i = 0; i < uses.size(); ++i) {
      const MemoryUse& use = aliases->use_of(*graph.inputs()[i]);
      uses[i].is_written = uses[i].is_written || use.is_written;
      uses[i].is_addressed = uses[i].is_addressed || use.is_addressed;
      uses[i].is_returned = use.is_returned;  // It may become a carry that is written.
    }
  }
  std::optional<Tensors> better;
  for (size_t i = 0; i < uses.size(); ++i) {
    if ((uses[i].is_written || uses[i].is_addressed || uses[i].is_returned) &&
        !has_strides(writable.carried[i].spec(), examples[i].sym_strides()) &&
        !examples[i].is_same(writable.carried[i])) {
      better = better ? better : slice_of(examples, 0);
      (*better)[i] = writable.carried[i];
    }
  }
  for (size_t i = 0; !better && i < uses.size(); ++i) {
    const Port next = last.output().operands()[i].ports()[0];
    const bool is_outside = aliases.value().use_of(*next.node).is_outside;
    if ((uses[i].is_addressed || (uses[i].is_written && is_outside)) &&
        !has_strides(*next.spec(), Port(*last.inputs()[i]).spec()->strides)) {
      throw TraceError(
          "the function writes to {} or reads it by offsets, and returns a tensor with other "
          "strides in its place; return a clone that lies as the first does",
          names ? names(i) : fmt::format("operand {}", i));
    }
  }
  return better;
}

}  // namespace strata::detail
