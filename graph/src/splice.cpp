#include <strata/graph/detail/splice.h>

#include "body.h"

namespace strata::detail {

std::vector<std::optional<Device>> input_devices(const Graph& graph) {
  std::vector<std::optional<Device>> devices;
  devices.reserve(graph.inputs().size());
  for (const std::optional<InputPlace>& place : GraphBody::of(graph.output()).input_places) {
    devices.push_back(place ? std::optional(place->device) : std::nullopt);
  }
  return devices;
}

bool is_plain_trace(const Graph& graph) { return GraphBody::of(graph.output()).is_plain_trace; }

void set_plain_trace(Graph& graph) { GraphBody::of(graph.output()).is_plain_trace = true; }

PreservedCalls::PreservedCalls(const Graph& graph) {
  for (const auto& [node, edges] : GraphBody::of(graph.output()).edges) {
    for (const std::weak_ptr<CallEdge>& noted : edges) {
      if (const std::shared_ptr<CallEdge> edge = noted.lock()) {
        frames.emplace(edge->call.path, edge->call.call);
        for_each_port(edge->operands, [&](const Port& port) { ports.insert(port); });
      }
    }
  }
}

Node& insert_settled(Graph& graph, Node& position, const Node& original,
                     std::vector<Operand> operands) {
  Node& node = graph.insert_copy(position, original, std::move(operands));
  node.modules = original.modules;
  GraphBody::of(node).newcomers.erase(&node);
  GraphBody::of(node).changes.erase(&node);
  return node;
}

void hand_over(Graph& graph, const Port& from, const Port& to) {
  GraphBody& body = GraphBody::of(*from.node);
  body.newcomers.erase(to.node);
  std::vector<const Node*> settled(from.node->users().begin(), from.node->users().end());
  std::erase_if(settled, [&](const Node* user) { return body.changes.contains(user); });
  graph.replace_uses(from, to);
  for (const Node* const user : settled) {
    body.changes.erase(user);
  }
  body.redirect_edges(*from.node,
                      [&](const CallEdge&, Port port) { return port == from ? to : port; });
}

}  // namespace strata::detail
