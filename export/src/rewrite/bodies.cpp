#include "rewrite/bodies.h"

#include <strata/graph/detail/body_holder.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace strata::rewriting {
namespace {

/// The argument whose tensors each function of a built-in operator takes last.
std::optional<size_t> shared_argument(const Node& holder) {
  const Op& op = holder.op().value();
  return op.name().starts_with("higher_order::") ? op.schema().find_argument("operands")
                                                 : std::nullopt;
}

size_t position_among(std::span<const Tensor> tensors, const Tensor& tensor) {
  return std::ranges::find_if(tensors, [&](const Tensor& each) { return each.is_same(tensor); }) -
         tensors.begin();
}

/// Adds the constants of `after` that `before` lacks.
void add_new_constants(const Graph& before, const Graph& after, std::vector<Tensor>& tensors) {
  std::unordered_set<const void*> known;
  for (const Node* const node : before.nodes()) {
    known.insert(node->constant().impl_or_null());
  }
  for (const Node* const node : after.nodes()) {
    const Tensor& tensor = node->constant();
    if (tensor.defined() && !tensor.spec().is_number && !known.contains(tensor.impl_or_null()) &&
        position_among(tensors, tensor) == tensors.size()) {
      tensors.push_back(tensor);
    }
  }
}

/// `body`, with an input for each of `tensors` in the place of its constant.
Subgraph taking(const Subgraph& body, std::span<const Tensor> tensors) {
  const Graph& old = body.graph();
  Graph graph(old.shape_env());
  std::unordered_map<const Node*, Node*> twins;
  const auto operands_of = [&](const Node& node) {
    return detail::map_ports(node.operands(), [&](const Port& port) {
      return Port(*twins.at(port.node), port.result, port.item);
    });
  };
  const auto copy = [&](const Node* node) {
    twins.emplace(node, &graph.insert_copy(graph.output(), *node, operands_of(*node)));
  };
  const std::span<Node* const> inputs = old.inputs();
  std::ranges::for_each(inputs.first(inputs.size() - body.numbers().size()), copy);
  std::vector<Node*> added;
  added.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    added.push_back(&graph.add_input(tensor.spec(), "captured"));
  }
  for (const Node* const node : old.nodes()) {
    if (const size_t i = position_among(tensors, node->constant()); i < tensors.size()) {
      twins.emplace(node, added[i]);
    } else if (node->kind() == Node::Kind::output) {
      graph.set_outputs(operands_of(*node));
    } else if (!twins.contains(node)) {
      copy(node);
    }
  }
  return body.with_graph(std::move(graph));
}

/// A constant would get no gradient from inside a subgraph.
void pass_as_operands(BodyEdits& edits, std::vector<Tensor> tensors, std::string_view caller) {
  const std::optional<size_t> argument = shared_argument(*edits.node);
  if (!argument && std::ranges::any_of(tensors, &Tensor::requires_grad)) {
    throw GraphError(
        "{}: nothing was changed, since the new calls in '{}' capture a tensor that requires grad, "
        "and {} cannot pass it to its function; detach it",
        caller, edits.node->name(), edits.node->op().value());
  }
  if (!argument || tensors.empty()) {
    return;
  }
  for (auto& [operand, value] : edits.functions) {
    value = detail::edit_body(value, [&](const Subgraph& body) { return taking(body, tensors); });
  }
  edits.captured = std::move(tensors);
  edits.captured_argument = *argument;
}

/// An operator has rules for its functions, such as that they draw no random numbers.
void try_on_a_clone(const GraphEdits& edits, std::string_view caller) {
  GraphEdits trial{edits.graph.clone(), {}, edits.bodies};
  const std::vector<Node*> nodes = edits.graph.nodes();
  const std::vector<Node*> twins = trial.graph.nodes();
  size_t position = 0;
  for (BodyEdits& each : trial.bodies) {
    while (nodes[position] != each.node) {
      ++position;
    }
    each.node = twins[position];
  }
  trial.apply();
  try {
    trial.graph.verify();
  } catch (const GraphError& error) {
    throw GraphError("{}: nothing was changed, since with the new calls {}", caller, error.what());
  }
}

}  // namespace

std::unordered_map<const Node*, Port> shared_operands(const Node& holder, const Graph& body) {
  std::unordered_map<const Node*, Port> shared;
  if (const std::optional<size_t> argument = shared_argument(holder)) {
    const std::span<const Port> ports = holder.operands()[*argument].ports();
    for (Node* const input : std::views::reverse(body.inputs())) {
      if (Port(*input).spec() != nullptr && shared.size() < ports.size()) {
        shared.emplace(input, ports[ports.size() - 1 - shared.size()]);
      }
    }
  }
  return shared;
}

void rewrite_bodies(GraphEdits& edits, std::string_view caller,
                    const std::function<bool(Graph&, const Node&)>& rewrite) {
  for (Node* const node : edits.graph.nodes()) {
    BodyEdits own{node};
    std::vector<Tensor> captured;
    bool has_changed = false;
    const auto edited = [&](const Subgraph& body) {
      Graph copy = body.graph().clone();
      has_changed = rewrite(copy, *node) || has_changed;
      add_new_constants(body.graph(), copy, captured);
      return body.with_graph(std::move(copy));
    };
    for (size_t i = 0; i < node->operands().size(); ++i) {
      const Value* const literal = node->operands()[i].literal();
      if (literal != nullptr && literal->kind() == Value::Kind::callable) {
        own.functions.emplace_back(i, detail::edit_body(*literal, edited));
      }
    }
    if (has_changed) {
      pass_as_operands(own, std::move(captured), caller);
      edits.bodies.push_back(std::move(own));
    }
  }
  if (!edits.bodies.empty()) {
    try_on_a_clone(edits, caller);
  }
}

}  // namespace strata::rewriting
