#include <strata/autograd/autograd.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/modes/functionalize.h>
#include <strata/modes/trace.h>

#include "trial.h"

namespace strata::opchecking {
namespace {

/// The call, and then its backward pass if an argument and a result both require grad.
Outcome run_with_gradients(const Trial& trial, const Tensors& tensors) {
  Outcome outcome = trial.run(with_tensors(trial.args, tensors));
  Tensors outputs = tensors_of(outcome.values);
  std::erase_if(outputs, [](const Tensor& output) { return !output.requires_grad(); });
  const Tensors weights =
      tree_map([](const Tensor& output) { return 2 + cos(detach(output)); }, outputs);
  const std::vector<std::string> names = trial.tensor_names();
  for (size_t i = 0; i < tensors.size() && !outputs.empty(); ++i) {
    if (tensors[i].requires_grad()) {
      outcome.add(
          fmt::format("the gradient of '{}'", names[i]),
          gradients(outputs, std::span(&tensors[i], 1), weights, {.retain_graph = true})[0]);
    }
  }
  return outcome;
}

Tensors inputs_for(const Trial& trial, bool with_gradients) {
  Tensors tensors = tensors_of(trial.copies());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (with_gradients && trial.varies[i]) {
      tensors[i].requires_grad_();
    }
  }
  return tensors;
}

void compare_with_eager(const Trial& trial, bool with_gradients, bool symbolic) {
  const Tensors eager_inputs = inputs_for(trial, with_gradients);
  const Outcome expected = run_with_gradients(trial, eager_inputs);

  Outcome actual;
  const auto call = [&](Arguments args) {
    Tensors tensors = tensors_of(args);
    // A trace has an input for each argument, but a tensor that is given twice has one gradient.
    for (size_t i = 0; with_gradients && i < tensors.size(); ++i) {
      const auto is_it = [&](const Tensor& other) { return other.is_same(eager_inputs[i]); };
      tensors[i] = tensors[std::ranges::find_if(eager_inputs, is_it) - eager_inputs.begin()];
    }
    actual = run_with_gradients(trial, tensors);
    return actual.values;
  };
  const auto pure = [&](Arguments args) { return detail::call_functionalized(call, args, {}); };
  const Graph graph = detail::trace_boxed(pure, Values(inputs_for(trial, with_gradients)), {},
                                          {.symbolic = symbolic});
  const SameDraws draws(trial);
  actual.values = graph.call(Values(inputs_for(trial, false)));
  trial.compare(symbolic ? "in a symbolic trace" : "in a static trace", actual, expected);
}

}  // namespace

void check_trace(const Trial& trial) {
  const bool wants_gradients =
      std::ranges::find(trial.options.checks, Check::gradient) != trial.options.checks.end() ||
      std::ranges::any_of(tensors_of(trial.args), &Tensor::requires_grad);
  for (const bool symbolic : {true, false}) {
    if (!symbolic && !trial.options.static_trace) {
      continue;
    }
    try {
      // A leaf cannot be written, and the functional form has the same gradient.
      compare_with_eager(trial, wants_gradients && !trial.op.schema().is_mutating(), symbolic);
    } catch (const MissingRuleError&) {  // That is for the gradient check to judge.
      compare_with_eager(trial, false, symbolic);
    }
  }
}

}  // namespace strata::opchecking
