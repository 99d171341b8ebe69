#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/graph/detail/aliases.h>

#include "buffers.h"
#include "plan_builder.h"

namespace strata::planning {
namespace {

detail::Routine direct_call(const Op& op) {
  return [op, kernel = detail::builtin_kernel(op)](Arguments args) {
    // A custom operator may have given a tensor that needs a layer.
    bool are_plain = true;
    for_each_tensor(args, [&](const Tensor& tensor) { are_plain = are_plain && is_plain(tensor); });
    if (!are_plain) {
      return op.call(args);
    }
    const detail::TableGuard guard;
    const detail::RestoreKeys restore;
    detail::hide_from(Key::cpu);
    try {
      return kernel->call(op, args, nullptr);
    } catch (Error& error) {
      error.attribute_to(op.full_name());
      throw;
    }
  };
}

}  // namespace

void resolve_kernels(PlanBuilder& builder) {
  const detail::Aliases aliases(builder.graph, detail::Aliases::Unknown::does_not_alias);
  for (const Node* const node : builder.graph.nodes()) {
    const std::optional<Op>& op = node->op();
    // Autograd must know of a view that the caller gets, who may yet write to it.
    if (op && is_ordinary_call(*node) &&
        !(op->has_tag(Tag::view) && aliases.use_of(*node).is_returned)) {
      builder.routines.emplace(node, direct_call(*op));
    }
  }
}

}  // namespace strata::planning
