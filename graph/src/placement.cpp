#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/ops/detail/copies_with_layout.h>

#include <algorithm>
#include <mutex>

#include "body.h"

namespace strata {
namespace {

/// A factory without a device makes its result on the CPU. Any other call follows its tensors.
bool has_tensor_operand(const Node& node) {
  return std::ranges::any_of(node.operands(),
                             [](const Operand& operand) { return !operand.ports().empty(); });
}

Operand placed_operand(const Node& node, size_t index, Device device) {
  const Value& literal = *node.operands()[index].literal();
  if (literal.kind() == Value::Kind::callable) {
    return detail::edit_body(literal, [&](const Subgraph& body) {
      Graph graph = body.graph().clone();  // Other graphs may share it.
      graph.move_to(device);
      return body.with_graph(std::move(graph));
    });
  }
  const bool is_device = node.op()->schema().arguments[index].type.base == Type::Base::device;
  return is_device && !(literal.is_none() && has_tensor_operand(node)) ? Value(device) : literal;
}

}  // namespace

std::optional<detail::InputPlace>& detail::GraphBody::place_of(const Node& input) {
  // From the back, as inputs are mostly asked about while they are added.
  const auto found = std::ranges::find(inputs.rbegin(), inputs.rend(), &input);
  if (found == inputs.rend()) {
    throw GraphError("'{}' is no input of this graph", input.name());
  }
  return input_places[static_cast<size_t>(inputs.rend() - found) - 1];
}

// A trace fixes the devices that its function read, and holds no call for a `to` that did nothing.
void detail::GraphBody::check_places(Arguments args) const {
  for (size_t i = 0; i < std::min(args.size(), inputs.size()); ++i) {
    const std::optional<InputPlace>& place = input_places[i];
    if (!place || !args[i].is_tensor() || !args[i].as<Tensor>().defined()) {
      continue;
    }
    const auto& given = args[i].as<Tensor>();
    const bool is_number = place->may_be_cpu_scalar && given.device().is_cpu() && given.dim() == 0;
    if (given.device() != place->device && !is_number) {
      throw GuardError(
          "the graph takes its input '{0}' on {1}, but it is on {2}; move the input to {1}, trace "
          "the graph again, or move it to {2} with graph.move_to() or program.to()",
          inputs[i]->name(), place->device, given.device());
    }
  }
}

void Graph::set_input_device(const Node& input, Device device) {
  body_->place_of(input) = {.device = device};
}

// No spec names a device, so the recorded results stay true and nothing is marked for checking.
void Graph::move_to(Device device) {
  verify();
  const CleanStateScope unseen;
  const NoGradScope no_grad;
  std::vector<Node*> holders = nodes();
  std::erase_if(holders, [&](const Node* node) {
    const Tensor& constant = node->constant();
    return !constant.defined() || constant.spec().is_number || constant.device() == device;
  });
  if (const std::string effect = holders.empty() ? "" : detail::outside_effect_of(*this);
      !effect.empty()) {
    throw GraphError(
        "the graph {}, so it cannot work on copies of its constants; move the tensors, and trace "
        "the function again",
        effect);
  }
  std::vector<Tensor> constants(holders.size());
  std::ranges::transform(holders, constants.begin(), &Node::constant);
  constants = detail::copies_with_layout(constants, device);
  for (size_t i = 0; i < holders.size(); ++i) {
    holders[i]->constant_ = constants[i];
  }
  for (Node* const node : nodes()) {
    for (size_t i = 0; node->op() && i < node->operands_.size(); ++i) {
      if (node->operands_[i].literal() != nullptr) {
        node->operands_[i] = placed_operand(*node, i, device);
      }
    }
  }
  for (std::optional<detail::InputPlace>& place : body_->input_places) {
    if (place) {
      place->device = device;
      place->may_be_cpu_scalar = true;
    }
  }
  const std::scoped_lock lock(body_->interpreter_mutex);
  body_->interpreter.reset();
}

}  // namespace strata
