#include <strata/plan/compile.h>

#include "reference.h"

namespace strata::opchecking {

void check_compile(const Trial& trial) {
  std::string why_plain;
  for (const bool symbolic : {false, true}) {
    verify(trial, symbolic ? "compiled for any sizes" : "compiled", [&](Arguments args) {
      const auto call = [&](const Tensors& tensors) {
        return as_tree(trial.op.call(with_tensors(args, tensors)));
      };
      const Tensors inputs = tensors_of(args);
      detail::Planner planner({}, {.reads_variables = true, .expects_other_sizes = symbolic});
      const Values results = detail::TypedCall(call, inputs).run(planner).leaves();
      why_plain = why_plain.empty() ? planner.report().why_interpreted : why_plain;
      return results;
    });
  }
  if (!why_plain.empty() && !trial.expects_error()) {
    throw Refusal("{}", why_plain);
  }
}

}  // namespace strata::opchecking
