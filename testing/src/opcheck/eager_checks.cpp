#include <strata/autograd/grad_mode.h>
#include <strata/modes/schema_check.h>

#include <algorithm>

#include "agreement.h"
#include "draws.h"
#include "guarded_call.h"
#include "reference.h"

// The checks that need only the kernel.
namespace strata::opchecking {

void check_schema(const Trial& trial) {
  const Values args = trial.copies();
  const Values others = trial.copies();
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  if (trial.recorded != nullptr) {
    verify(trial, "under schema-check", trial.eager_caller());
  } else {
    // While one call's results live, the mode sees whether another's share their memory.
    const Outcome first = trial.run(args);
    if (trial.origin == Origin::sample) {
      (void)trial.run(others);
      require_declared_draws(trial);
    }
  }
}

void check_autograd_registration(const Trial& trial) {
  const Tensors given = tensors_of(trial.args);
  const auto needs_grad = [&](const Tensor& tensor) {
    return tensor.requires_grad() || (trial.options.needs_rules && is_differentiable(tensor));
  };
  if (std::ranges::none_of(given, needs_grad)) {
    throw NotApplicable("no argument requires grad");
  }
  if (is_always_decomposed(trial.op) || trial.op.has_kernel(Key::autograd)) {
    return;
  }
  const Values args = trial.copies();
  const Tensors tensors = tensors_of(args);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (needs_grad(given[i]) && !trial.written()[i]) {
      tensors[i].requires_grad_();
    }
  }
  const ExcludeKeys without_the_tape(Key::autograd);
  const Outcome outcome = trial.run(args);
  for (size_t i = 0; i < outcome.values.size(); ++i) {
    for (const Tensor& result : outcome.values[i].tensors()) {
      const auto is_result = [&](const Tensor& argument) { return argument.is_same(result); };
      if (result.requires_grad() && std::ranges::none_of(tensors, is_result)) {
        throw Mismatch(
            "{} requires grad although the Autograd key was skipped, so the backend kernel records "
            "gradients itself; make the operator a composite, or give it a .vjp()",
            outcome.names[i]);
      }
    }
  }
}

void check_layout(const Trial& trial) {
  if (!trial.equivalent) {
    throw NotApplicable("the operator takes the sample in no other layout");
  }
  Oracle plain = same_operator(trial, "against separate contiguous arguments", *trial.equivalent);
  plain.is_same_kernel = !trial.op.has_tag(Tag::nondeterministic);
  const Outcome expected = plain.call(plain.args);
  require_agreement(trial, run_guarded(trial), expected, plain);
  if (!trial.op.has_tag(Tag::effectful)) {
    plain.whose = "on four threads, against separate contiguous arguments";
    require_agreement(trial, run_on_team(trial, /*interrupts=*/false), expected, plain);
  }
}

}  // namespace strata::opchecking
