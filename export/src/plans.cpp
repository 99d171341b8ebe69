#include <strata/export/plans.h>

#include <algorithm>

#include "state/written_state.h"
#include "unflatten/routine.h"

namespace strata {

void use_plans(ExportedProgram& program, PlanOptions options) {
  const GraphSignature& signature = program.signature;
  const detail::StorageSet written = detail::written_storages(program);
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (const InputSpec& input = signature.inputs[i];
        input.kind != InputSpec::Kind::user &&
        !written.contains(program.tensor_for(input).storage().impl())) {
      options.weights.push_back(i);
    }
  }
  detail::use_plans(
      program.graph, options,
      {.writes_back = std::ranges::any_of(signature.outputs, &OutputSpec::is_mutation)});
}

void use_plans(GraphModule& module, const PlanOptions& options) {
  module.body().planner =
      std::make_unique<detail::Planner>(options, detail::PlannerTraits{.reads_variables = true});
}

PlanReport plan_report(const GraphModule& module) {
  if (!module.body().planner) {
    throw GraphError("the module has no plans; call use_plans() on it first");
  }
  return module.body().planner->report();
}

}  // namespace strata
