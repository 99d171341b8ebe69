// Traces a function's graph again, with its backward pass.
#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/joint_call.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/graph/detail/admission.h>
#include <strata/kernels/factories.h>
#include <strata/modes/trace.h>

#include <unordered_set>

#include "front/tracing.h"

namespace strata::planning {

Values Substitution::run(const FunctionTrace& trace, Arguments operands) {
  const std::vector<Node*>& inputs = trace.graph.inputs();
  Bindings bindings(trace.graph.shape_env());
  for (size_t i = 0; i < inputs.size(); ++i) {
    detail::bind_input(*inputs[i], operands[i], bindings);
  }
  Substitution host;
  for (size_t i = 0; i < trace.captures.size(); ++i) {
    host.tensors_.emplace(trace.captures[i], operands[inputs.size() + i].as<Tensor>());
  }
  return trace.graph.run(Values(operands.first(inputs.size())), bindings, &host);
}

Tensor Substitution::constant(const Node& node) {
  const auto found = tensors_.find(&node.constant());
  return found != tensors_.end() ? found->second : node.constant();
}

std::vector<Tensor> JointTrace::choose_outputs(const FunctionTrace& trace, Arguments operands,
                                               Values& results) {
  std::vector<Tensor> tensors = tensors_among(results);
  std::unordered_map<const void*, size_t> positions;
  std::unordered_map<const void*, size_t> handles_in_storage;
  for (size_t i = 0; i < tensors.size(); ++i) {
    handles_in_storage[tensors[i].storage().impl()] +=
        positions.emplace(tensors[i].impl_or_null(), i).second ? 1 : 0;
  }
  std::unordered_set<const void*> outside;
  for_each_tensor(operands,
                  [&](const Tensor& operand) { outside.insert(operand.storage().impl()); });
  std::vector<Tensor> live;
  std::unordered_set<const void*> seen;
  for (size_t i = 0; i < trace.histories.size(); ++i) {
    const Tensor result = tensors[i];
    if (trace.histories[i] != History::live) {
      continue;
    }
    if (!detail::tracks_grad(result)) {
      throw detail::NotRepeatable(
          "the function returns a tensor that requires grad only through a leaf of its own");
    }
    if (outside.contains(result.storage().impl())) {
      shares_with_operand.push_back(i);
      continue;
    }
    const bool goes_by_base = result.impl().base && handles_in_storage[result.storage().impl()] > 1;
    const Tensor output = goes_by_base ? Tensor(result.impl().base) : result;
    const auto [position, is_hidden] = positions.emplace(output.impl_or_null(), tensors.size());
    if (is_hidden) {
      results.emplace_back(tensors.emplace_back(output));
      ++hidden_results;
    }
    if (goes_by_base) {
      bases.emplace_back(i, position->second);
    }
    if (seen.insert(output.impl_or_null()).second) {
      live.push_back(output);
      outputs.push_back(position->second);
    }
  }
  return live;
}

JointTrace::JointTrace(const FunctionTrace& trace, Arguments args, std::vector<bool> wanted)
    : traced{Graph(trace.graph.shape_env()), trace.graph.shape_env().assertions().size()},
      has_tangent(std::move(wanted)) {
  Values examples(args);
  for (const Node* const input : trace.graph.inputs()) {
    traced.graph.add_input(input->results()[0]);
  }
  cut.lifted = trace.captures;
  std::unordered_map<const void*, size_t> first_in_storage;
  for (const Tensor* const capture : trace.captures) {
    const auto [first, is_new] =
        first_in_storage.emplace(capture->storage().impl(), examples.size());
    traced.graph.add_input(capture->spec()).aliased_input =
        is_new ? std::nullopt : std::optional(first->second);
    examples.emplace_back(*capture);
  }
  const auto run = [&](Arguments fakes) {
    const GradScope grad_mode(true);  // The graph knows which of its calls were made without.
    Values results = Substitution::run(trace, fakes);
    const std::vector<Tensor> live = choose_outputs(trace, fakes, results);
    cut.results = results.size();
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < fakes.size(); ++i) {
      if (fakes[i].is_tensor() && detail::tracks_grad(fakes[i].as<Tensor>())) {
        inputs.push_back(fakes[i].as<Tensor>());
        sources.push_back(i);
      }
    }
    detail::TapeSurvey survey = detail::survey_tape(live, inputs);
    is_inner = std::move(survey.is_inner);
    holds_tensors = survey.holds_tensors;

    has_tangent =
        has_tangent.size() == live.size() ? has_tangent : std::vector<bool>(live.size(), true);
    std::vector<Tensor> used;
    std::vector<Tensor> tangents;
    for (size_t i = 0; i < live.size(); ++i) {
      if (has_tangent[i]) {
        used.push_back(live[i]);
        cut.tangents.push_back(
            detail::traced_port(tangents.emplace_back(empty_like(live[i]))).node);
      }
    }
    const std::vector<size_t> tracked = std::exchange(sources, {});
    if (used.empty()) {
      return results;
    }
    for (size_t i = 0; const Tensor& gradient : gradients(used, inputs, tangents)) {
      if (gradient.defined() || used.size() < live.size()) {
        results.emplace_back(gradient);
        sources.push_back(tracked[i]);
      }
      ++i;
    }
    return results;
  };
  const detail::Assumptions refusing;  // A rule may do what a function may not.
  detail::trace_boxed(run, examples, {}, {}, traced.graph);
}

}  // namespace strata::planning
