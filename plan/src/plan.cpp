#include "plan.h"

#include <fmt/ranges.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/graph/passes.h>
#include <strata/modes/functionalize.h>
#include <strata/modes/trace.h>

#include <algorithm>

#include "plan_builder.h"

namespace strata::planning {
namespace {

/// The primitives that a run on `args` calls. All writes come at the end, so that the passes may
/// move any other call.
Graph lower(const detail::BoxedFunction& interpret, Arguments args) {
  const auto run = [&, with_grad = is_grad_enabled()](Arguments fakes) {
    const GradScope grad_mode(with_grad);
    return detail::call_functionalized(interpret, fakes, {});
  };
  Graph graph = detail::trace_boxed(run, args, {}, {});
  if (const std::string effect = detail::outside_effect_of(graph); !effect.empty()) {
    throw GraphError("the graph {}", effect);
  }
  for (Node* const node : graph.nodes()) {
    node->modules = {};
    for (const Operand& operand : node->operands()) {
      const Value* const literal = operand.literal();
      if (literal != nullptr && literal->kind() == Value::Kind::device &&
          literal->as<Device>() != Device()) {
        throw GraphError("'{}' makes a tensor on {}", node->name(), *literal);
      }
    }
  }
  return graph;
}

}  // namespace

Plan::Plan(const Graph& graph, const detail::BoxedFunction& interpret, Arguments args,
           std::span<const size_t> weights, std::span<const Tensor> constants) {
  for (const Tensor& constant : constants) {
    constants_.emplace_back(constant, constant);
    if (constant.storage().is_exposed()) {
      unpacked_.push_back(fmt::format("a constant: {}", Value(constant)));
    }
  }
  try {
    PlanBuilder builder{lower(interpret, args)};
    table_epoch_ = detail::table_epoch.load();  // Only now, since lowering may define operators.
    fix_weights(builder.graph, graph.inputs(), args, weights);
    const NoGradScope no_grad;
    fold_constants(builder);
    fuse_layers(builder);
    propagate_layouts(builder);
    fuse_pointwise(builder);
    eliminate_dead_code(builder.graph);
    resolve_kernels(builder);
    for (const Node* const node : builder.graph.nodes()) {
      if (node->op() || node->kind() == Node::Kind::module_call) {
        steps_.push_back(step_name(*node));
      }
    }
    graph_.emplace(std::move(builder.graph), std::move(builder.routines));
    log_message(LogLevel::debug, "made a plan: {}", fmt::join(steps_, "; "));
  } catch (const Error& error) {
    // If the fault is the caller's, the interpreter will report it in its usual words.
    table_epoch_ = detail::table_epoch.load();
    obstacle_ = fmt::format("no plan could be made: {}", error.what());
    log_message(LogLevel::debug, "{}", obstacle_);
  }
}

void Plan::fix_weights(Graph& graph, std::span<Node* const> named, Arguments args,
                       std::span<const size_t> weights) {
  const detail::Aliases aliases(graph);
  for (size_t position = 0; position < args.size(); ++position) {
    if (aliases.use_of(*graph.inputs()[position]).is_written) {
      written_.push_back(position);
    }
  }
  for (const size_t position : weights) {
    Node& input = *graph.inputs()[position];
    const detail::MemoryUse& use = aliases.use_of(input);
    if (args[position].is_tensor() && !use.is_written && !use.is_returned &&
        !input.depends_on_aliasing) {
      const auto& weight = args[position].as<Tensor>();
      weights_.emplace_back(position, weight);
      graph.replace_uses(input, graph.add_constant(weight.shallow_copy()));
      if (weight.storage().is_exposed()) {
        unpacked_.push_back(fmt::format("{}: {}", named[position]->name(), args[position]));
      }
    }
  }
}

std::optional<Values> Plan::try_run(Arguments args) const {
  // A plan makes its writes last, so a constant in the same memory would show them too late.
  const auto reaches_constant = [&](size_t position) {
    const auto& target = args[position].as<Tensor>();
    return std::ranges::any_of(
        constants_, [&](const auto& each) { return detail::may_overlap(each.first, target); });
  };
  return graph_ && std::ranges::none_of(written_, reaches_constant) ? graph_->try_call(args)
                                                                    : std::nullopt;
}

bool Plan::is_current(Arguments args) const {
  const auto is_unchanged = [&](const std::pair<size_t, WeightVersion>& weight) {
    const Value& given = args[weight.first];
    return given.is_tensor() && weight.second.matches(given.as<Tensor>());
  };
  return table_epoch_ == detail::table_epoch.load() &&
         std::ranges::all_of(weights_, is_unchanged) &&
         std::ranges::all_of(constants_,
                             [](const auto& each) { return each.second.matches(each.first); });
}

}  // namespace strata::planning
