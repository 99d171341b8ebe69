#include <strata/autograd/detail/slots.h>
#include <strata/higher_order/detail/without_rule.h>

#include <algorithm>
#include <unordered_set>

#include "custom.h"

namespace strata::detail {
namespace {

bool gives_floating(const Node& node) {
  const auto is_float = [](const TensorSpec& spec) {
    return autograd::has_gradient_dtype(spec.dtype);
  };
  return node.results().empty() || std::ranges::any_of(node.results(), [&](const auto& result) {
           const auto* const single = std::get_if<TensorSpec>(&result);
           const auto* const list = std::get_if<std::vector<TensorSpec>>(&result);
           return single != nullptr ? is_float(*single)
                                    : list != nullptr && std::ranges::any_of(*list, is_float);
         });
}

bool stops_gradients(const Node& node) {
  return node.op() &&
         (node.without_grad || (!node.op()->schema().is_mutating() &&
                                (node.op()->has_tag(Tag::non_differentiable) ||
                                 (!gives_floating(node) && subgraphs_of(node).empty()))));
}

/// Whether a gradient may pass from the results of `start` to the outputs, or into written memory.
bool leads_out(const Node& start) {
  std::unordered_set<const Node*> seen;
  for (std::vector<const Node*> open{&start}; !open.empty();) {
    const Node* const node = open.back();
    open.pop_back();
    if (stops_gradients(*node) || !seen.insert(node).second) {
      continue;
    }
    if (!node->op() || node->op()->schema().is_mutating() || !subgraphs_of(*node).empty()) {
      return true;
    }
    open.insert(open.end(), node->users().begin(), node->users().end());
  }
  return false;
}

/// Whether a call may write a gradient's source into a result of `node`, or into a view of one.
bool may_gain_history(const Node& node) {
  return std::ranges::any_of(node.users(), [](const Node* user) {
    return user->op() && (user->op()->schema().is_mutating() ||
                          (user->op()->schema().returns_views() && may_gain_history(*user)));
  });
}

/// Whether every way back from the operands of `call` ends at a node that stops gradients.
bool has_constant_operands(const Node& call) {
  std::unordered_set<const Node*> seen;
  for (std::vector<const Node*> open{&call}; !open.empty();) {
    const Node& node = *open.back();
    open.pop_back();
    if (!seen.insert(&node).second || !gives_floating(node)) {
      continue;
    }
    if (!node.op() || node.op()->schema().is_mutating() || may_gain_history(node)) {
      return false;
    }
    // A view that is taken without grad still follows its base.
    if (!node.op()->has_tag(Tag::non_differentiable) &&
        (!node.without_grad || node.op()->schema().returns_views())) {
      for (const Operand& operand : node.operands()) {
        std::ranges::transform(operand.ports(), std::back_inserter(open), &Port::node);
      }
    }
  }
  return true;
}

}  // namespace

std::optional<Subgraph> body_without_rule(const Node& node, bool may_have_grad) {
  const Value* const function = node.operands()[1].literal();
  const auto* const custom =
      function != nullptr ? dynamic_cast<const Custom*>(BodyHolder::find(*function)) : nullptr;
  if (custom == nullptr ||
      (custom->function.vmap ? !custom->function.is_sequential
                             : may_have_grad && !has_constant_operands(node) && leads_out(node))) {
    return std::nullopt;
  }
  if (const auto* const body = custom->function.body.target<Subgraph>()) {
    return *body;
  }
  Tensors examples;
  for (const Port& port : node.operands()[0].ports()) {
    if (port.spec() == nullptr) {
      return std::nullopt;
    }
    examples.push_back(example_tensor(*port.spec()));
  }
  return recapture(custom->function.body, examples);
}

}  // namespace strata::detail
