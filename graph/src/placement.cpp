#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/body_holder.h>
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
  const std::scoped_lock lock(body_->interpreter_mutex);
  body_->interpreter.reset();
}

}  // namespace strata
