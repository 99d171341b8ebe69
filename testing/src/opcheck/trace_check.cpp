#include <strata/autograd/autograd.h>
#include <strata/dispatch/detail/capture_watch.h>
#include <strata/graph/subgraph.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/modes/functionalize.h>
#include <strata/modes/trace.h>

#include <algorithm>

#include "reference.h"

namespace strata::opchecking {
namespace {

/// Fails at a write, but for the `copy_` that hands a result back to an argument.
struct WriteFinder final : Mode {
  Values handle(const Op& op, Arguments args) override {
    // A storage that must grow does so at once, through a tensor without elements.
    const bool only_grows = op.has_tag(Tag::changes_metadata) && args[0].as<Tensor>().numel() == 0;
    if (is_inside && op.schema().is_mutating() && !only_grows) {
      throw Mismatch("a write was left in the functionalized call");
    }
    return op.call(args);
  }

  bool is_inside = false;
};

Values call_without_writes(const Op& op, Arguments args) {
  WriteFinder finder;
  const ModeScope scope(finder);
  const auto call = [&](const Tensors& tensors) {
    finder.is_inside = true;
    ValueTree results = as_tree(op.call(with_tensors(args, tensors)));
    finder.is_inside = false;
    return results;
  };
  return functionalize(call)(tensors_of(args)).leaves();
}

Values call_through_graph(const Trial& trial, Arguments args) {
  const Op& op = trial.op;
  const auto call = [&](const Tensors& tensors) {
    return as_tree(op.call(with_tensors(args, tensors)));
  };
  const Tensors inputs = tensors_of(args);
  try {
    return trace({.symbolic = true}, call, inputs)(inputs).leaves();
  } catch (const DataDependentError& error) {
    refuse_if_count_is_unknown(op, error);
    throw Mismatch("it cannot be traced: {}", error.what());
  } catch (const TraceError& error) {
    throw Mismatch("it cannot be traced: {}", error.what());
  } catch (const DispatchError& error) {
    if (is_excused_from_fakes(trial, error)) {
      throw NotApplicable(error.what());
    }
    throw;
  }
}

/// The call, and then its backward pass if an argument and a result both require grad.
Outcome run_with_gradients(const Trial& trial, const Tensors& tensors) {
  Outcome outcome = trial.run(with_tensors(trial.args, tensors));
  Tensors outputs = tensors_of(outcome.values);
  std::erase_if(outputs, [](const Tensor& output) { return !output.requires_grad(); });
  const auto weight_for = [](const Tensor& output) {
    const Tensor y = detach(output);
    return is_complex(y.dtype()) ? complex(2 + cos(real(y)), 2 + cos(imag(y))) : 2 + cos(y);
  };
  const Tensors weights = tree_map(weight_for, outputs);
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

/// Whether there is an eager backward pass to compare with. Why not is for the gradient check to
/// say.
bool has_backward_pass(const Trial& trial) {
  // A leaf cannot be written, and the functional form has the same gradient.
  if (!trial.wants_gradients() || trial.op.schema().is_mutating()) {
    return false;
  }
  try {
    (void)run_with_gradients(trial, inputs_for(trial, true));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// One functionalized graph of the call and its backward pass.
void compare_with_eager(const Trial& trial, bool with_gradients, bool symbolic) {
  const Tensors eager_inputs = inputs_for(trial, with_gradients);
  const Outcome expected = run_with_gradients(trial, eager_inputs);

  Outcome actual;
  const auto call = [&](Tensors tensors) {
    // A trace has an input for each argument, but a tensor that is given twice has one gradient.
    for (size_t i = 0; with_gradients && i < tensors.size(); ++i) {
      const auto is_it = [&](const Tensor& other) { return other.is_same(eager_inputs[i]); };
      tensors[i] = tensors[std::ranges::find_if(eager_inputs, is_it) - eager_inputs.begin()];
    }
    // The graph is run on tensors that require no grad, so it must not guard that they do.
    const detail::CaptureWatch::Pause unguarded;
    const Outcome traced = run_with_gradients(trial, tensors);
    actual.names = traced.names;
    return as_tree(traced.values);
  };
  const auto graph =
      trace({.symbolic = symbolic}, functionalize(call), inputs_for(trial, with_gradients));
  const ForkGenerators draws = trial.same_draws();
  actual.values = graph(inputs_for(trial, false)).leaves();
  trial.compare(symbolic ? "in a symbolic trace" : "in a static trace", actual, expected);
}

/// An operator may forbid its function's writes there, as `map` does.
bool forbids_functionalizing(const Trial& trial) {
  if (!trial.op.schema().is_mutating() || std::ranges::none_of(trial.args, Subgraph::find)) {
    return false;
  }
  try {
    (void)call_without_writes(trial.op, trial.copies());
    return false;
  } catch (const Error& error) {
    return dynamic_cast<const BodyError*>(&error) != nullptr;
  }
}

}  // namespace

void check_functionalize(const Trial& trial) {
  if (forbids_functionalizing(trial)) {
    return;
  }
  verify(trial, "functionalized",
         [&](Arguments args) { return call_without_writes(trial.op, args); });
}

void check_trace(const Trial& trial) {
  verify(trial, "run as a graph", [&](Arguments args) { return call_through_graph(trial, args); });
  if (trial.expects_error() || forbids_functionalizing(trial)) {
    return;
  }
  for (const bool symbolic : {true, false}) {
    // A recording has just met symbols, which for its backward pass too would double a replay's
    // time.
    if (symbolic ? trial.recorded != nullptr : !trial.options.static_trace) {
      continue;
    }
    try {
      compare_with_eager(trial, has_backward_pass(trial), symbolic);
    } catch (const DispatchError& error) {
      if (!is_excused_from_fakes(trial, error)) {
        throw;
      }
      compare_with_eager(trial, false, symbolic);  // It is the backward kernel that has no rule.
    }
  }
}

}  // namespace strata::opchecking
