#include <strata/export/plans.h>

#include <set>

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
  use_plans(program.graph, options);
}

}  // namespace strata
