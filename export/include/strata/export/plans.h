#pragma once

#include <strata/export/program.h>
#include <strata/export/unflatten.h>
#include <strata/plan/plan.h>

#pragma GCC visibility push(default)

namespace strata {

/// `use_plans` on the program's graph, with all the state that it does not change added to the
/// weights.
///
///     ExportedProgram model = load_program("resnet.pt2");
///     use_plans(model);
///     const NoGradScope no_grad;
///     Tensor logits = model(images);
void use_plans(ExportedProgram& program, PlanOptions options = {});

/// From now on, direct calls of `module` run as those of `compile(module)` would. `weights` counts
/// the leaves of its arguments.
void use_plans(GraphModule& module, const PlanOptions& options = {});

/// Throws GraphError unless `use_plans` was called on the module.
[[nodiscard]] PlanReport plan_report(const GraphModule& module);

}  // namespace strata

#pragma GCC visibility pop
