#include "unflatten/seams.h"

#include <strata/core/detail/has_strides.h>
#include <strata/dispatch/mode.h>
#include <strata/graph/detail/aliases.h>
#include <strata/nn/detail/hooked_call.h>
#include <strata/ops/detail/clone_in_order.h>

namespace strata::detail {
namespace {

/// Under `Autocast` the graphs follow their operands among the dtypes that it casts.
bool may_stand_for(DType given, DType old) {
  const auto is_cast = [](DType dtype) { return is_floating(dtype) && dtype != DType::float64; };
  return given == old || (current_mode(Key::autocast) != nullptr && is_cast(given) && is_cast(old));
}

/// Puts what the hooks of `path` have `given` in the place of the first of `values`, which make a
/// tree like `structure`. `graph` reads value `i` from `node_of(i)`.
void take_hooked_leaves(Values& values, const ValueTree& structure, const ValueTree& given,
                        const std::string& path, const Graph& graph,
                        const std::function<const Node&(size_t)>& node_of) {
  const auto refuse = [&](const auto& old, const auto& replacement) {
    throw nn::ModuleError(
        "a hook of '{}' has replaced {} by {}, but the graphs around it hold only for the same "
        "structure, shapes, dtypes and constants; export the module with the hook in place",
        path, old, replacement);
  };
  const std::optional<Values> leaves = given.leaves_as_in(structure);
  if (!leaves) {
    refuse(structure.structure(), given.structure());
    return;
  }
  for (size_t i = 0; i < leaves->size(); ++i) {
    const Value& leaf = (*leaves)[i];
    if (is_same_tree(leaf, values[i])) {
      continue;
    }
    if (!leaf.is_tensor() || !values[i].is_tensor() ||
        !may_stand_for(leaf.as<Tensor>().dtype(), values[i].as<Tensor>().dtype()) ||
        !expect_equal(leaf.as<Tensor>().sym_sizes(), values[i].as<Tensor>().sym_sizes())) {
      refuse(values[i], leaf);
    }
    values[i] = relaid(graph, node_of(i), values[i].as<Tensor>().spec(), leaf.as<Tensor>(),
                       fmt::format("a hook of '{}'", path));
  }
}

}  // namespace

Tensor relaid(const Graph& graph, const Node& node, const TensorSpec& wanted, const Tensor& given,
              std::string_view source) {
  const bool has_shape = identical(wanted.shape, given.sym_sizes());
  const bool is_alike = has_shape && has_strides(given.spec(), wanted.strides);
  if (is_alike && is_known(wanted.offset == given.sym_storage_offset())) {
    return given;
  }
  if (!Aliases(graph, Aliases::Unknown::does_not_alias).use_of(node).is_addressed) {
    return has_shape && !is_alike ? clone_in_order(given, wanted.dim_order()) : given;
  }
  if (!has_shape || !wanted.is_dense() || !is_known(wanted.offset == 0)) {
    throw nn::ModuleError(
        "{} returned {}, but its caller reads that by raw offsets, which are for {}", source,
        given.spec(), wanted);
  }
  return clone_in_order(given, wanted.dim_order());
}

Values run_with_hooks(const nn::AnyModule& module, const Routine& caller, const Node& node,
                      Values args, const RoutineRun& run) {
  const Routine& callee = *caller.callees.at(&node);
  Values results;
  const auto forward = [&](const ValueTree& inputs) {
    take_hooked_leaves(args, callee.inputs, inputs, node.target(), callee.graph,
                       [&](size_t i) -> const Node& { return *callee.graph.inputs()[i]; });
    results = run(args);
    return visible_part(callee.outputs, results);
  };
  const ValueTree outputs = call_with_hooks(module, visible_part(callee.inputs, args), forward);
  take_hooked_leaves(results, callee.outputs, outputs, node.target(), caller.graph,
                     [&](size_t /*i*/) -> const Node& { return node; });
  return results;
}

}  // namespace strata::detail
