#pragma once

#include <strata/graph/detail/executor.h>
#include <strata/graph/detail/ports.h>

#include <span>
#include <string>
#include <vector>

namespace strata::planning {

/// A plan in the making: a functional graph of primitives, for fixed sizes. A step that is no call
/// of an operator stands in it as a module call, and has a routine.
struct PlanBuilder {
  /// Adds such a step before `position`.
  Node& add_step(Node& position, std::string name, std::vector<Operand> operands, TensorSpec result,
                 detail::Routine routine);

  /// Puts one in the place of `nodes`, which are in order, and of which only the last is read by
  /// others. It is named after them.
  Node& fuse(std::span<Node* const> nodes, std::vector<Operand> operands, TensorSpec result,
             detail::Routine routine);

  Graph graph;
  detail::Routines routines = {};
  /// The results that now lie otherwise in memory than they were traced, with their traced specs.
  detail::PortMap<TensorSpec> traced_layouts = {};
};

// The passes, in the order in which they run.

/// Works out the calls that read only constants.
void fold_constants(PlanBuilder& builder);

/// Turns each convolution and product by constant weights, with what follows it, into one step.
/// Images come out channels-last.
void fuse_layers(PlanBuilder& builder);

/// Lets calls take values in their new layouts, and copies one back where its layout would show.
void propagate_layouts(PlanBuilder& builder);

/// Turns pointwise calls that feed each other into one step.
void fuse_pointwise(PlanBuilder& builder);

/// Sends the remaining calls straight to their kernels.
void resolve_kernels(PlanBuilder& builder);

// For the passes.

/// Whether `node` calls a built-in kernel that writes to no argument, and knows all its sizes.
[[nodiscard]] bool is_ordinary_call(const Node& node);

/// The tensor of the constant that `operand` is, or an undefined one. An exposed tensor can change
/// unseen, so it is no constant to the passes.
[[nodiscard]] Tensor constant_of(const Operand& operand);

/// Null unless `port` is a tensor whose sizes and strides are known.
[[nodiscard]] const TensorSpec* known_spec(const Port& port);

/// "aten::_to_copy" gives "_to_copy". A step that is no call gives its name.
[[nodiscard]] std::string step_name(const Node& node);

}  // namespace strata::planning
