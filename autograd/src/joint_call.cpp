#include <strata/autograd/detail/joint_call.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "history.h"
#include "record.h"

namespace strata::detail {

using autograd::Edge;
using autograd::find_edge;

TapeSurvey survey_tape(std::span<const Tensor> tensors, std::span<const Tensor> sources) {
  std::unordered_set<const autograd::Node*> seen;
  for (const Tensor& source : sources) {
    if (const Edge* const edge = find_edge(source)) {
      seen.insert(edge->node.get());
    }
  }
  std::vector<const autograd::Node*> nodes;
  const auto reach = [&](const Edge& edge) {
    if (edge && seen.insert(edge.node.get()).second) {
      nodes.push_back(edge.node.get());
    }
  };
  for (const Tensor& tensor : tensors) {
    reach(*find_edge(tensor));
  }
  // NOLINTNEXTLINE(modernize-loop-convert): it grows.
  for (size_t next = 0; next < nodes.size(); ++next) {
    std::ranges::for_each(nodes[next]->inputs, reach);
  }
  std::ranges::sort(nodes, {}, &autograd::Node::sequence);

  TapeSurvey survey;
  std::set<std::pair<const autograd::Node*, uint32_t>> read;
  std::unordered_set<const autograd::Node*> spent;
  for (const autograd::Node* const node : nodes) {
    survey.holds_tensors = survey.holds_tensors || node->holds_tensors;
    bool is_spent = node->is_released;
    for (const Edge& input : node->inputs) {
      read.emplace(input.node.get(), input.output);
      is_spent = is_spent || spent.contains(input.node.get());
    }
    if (is_spent) {
      spent.insert(node);
    }
  }
  for (const Tensor& tensor : tensors) {
    const Edge& edge = *find_edge(tensor);
    survey.is_inner.push_back(read.contains({edge.node.get(), edge.output}));
    survey.is_spent.push_back(spent.contains(edge.node.get()));
  }
  return survey;
}

bool has_gradient_hooks(const Tensor& tensor) {
  const Edge* const edge = find_edge(tensor);
  if (edge == nullptr || !edge->node->observers) {
    return false;
  }
  const auto lock = autograd::lock_gradients();
  return edge->node->observers->hooks && !edge->node->observers->hooks->empty();
}

void record_joint_call(const Op& op, std::vector<Tensor> operands, std::span<const Tensor> results,
                       std::unique_ptr<JointPullback> pullback) {
  const bool holds_tensors = pullback->holds_tensors();
  const Value list(std::move(operands));
  autograd::Recording recording(op, {&list, 1}, [&](VjpContext& context, Arguments /*args*/) {
    pullback->save(context);
    return std::move(pullback);
  });
  for (const Tensor& result : results) {
    Edge edge = recording.add_output(result);
    edge.node->holds_tensors = holds_tensors;
    autograd::set_edge(result, std::move(edge));
  }
}

}  // namespace strata::detail
