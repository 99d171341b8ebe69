#include "idle_casts.h"

#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/precision_note.h>

#include <algorithm>

namespace strata::pt2 {
namespace {

bool does_nothing(Node& node) {
  if (!node.op() || node.op()->name() != "aten::to" || node.operands()[0].ports().empty()) {
    return false;
  }
  const Value* const copies =
      node.operands()[node.op()->schema().find_argument("copy").value()].literal();
  const TensorSpec* const given = node.operands()[0].ports()[0].spec();
  const TensorSpec* const result = Port(node).spec();
  return given != nullptr && result != nullptr && is_floating(result->dtype) &&
         identical(*given, *result) && copies != nullptr &&
         to_string(*copies) == to_string(Value(false));
}

bool makes_view(const Node* node) { return node->op() && node->op()->schema().returns_views(); }

}  // namespace

void distrust_idle_casts(const Graph& graph) {
  using detail::PrecisionNote;
  const detail::Aliases aliases(graph, detail::Aliases::Unknown::does_not_alias);
  for (Node* const cast : graph.nodes()) {
    if (!does_nothing(*cast)) {
      continue;
    }
    const Node& source = *cast->operands()[0].ports()[0].node;
    const detail::MemoryUse& use = aliases.use_of(*cast);
    if (use.is_written && (use.is_outside || makes_view(&source) ||
                           std::ranges::count_if(source.users(), makes_view) > 1)) {
      detail::set_precision_note(*cast, PrecisionNote::no_copy);
    } else if (cast->users().size() > 1 &&
               detail::precision_note(*cast) == PrecisionNote::named_dtype) {
      detail::set_precision_note(*cast, PrecisionNote::none);
    }
  }
}

}  // namespace strata::pt2
