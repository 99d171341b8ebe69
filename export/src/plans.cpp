#include <strata/export/plans.h>

#include <set>

#include "unflatten/routine.h"

namespace strata {

void use_plans(ExportedProgram& program, PlanOptions options) {
  const GraphSignature& signature = program.signature;
  std::set<size_t> written;
  for (const OutputSpec& output : signature.outputs) {
    if (output.is_mutation()) {
      written.insert(signature.target_of(output));
    }
  }
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (signature.inputs[i].kind != InputSpec::Kind::user && !written.contains(i)) {
      options.weights.push_back(i);
    }
  }
  detail::use_plans(program.graph, options, {.writes_back = !written.empty()});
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
