#include <strata/graph/call_operands.h>

#include <algorithm>

#include "body.h"

namespace strata {

CallOperands::CallOperands(std::vector<Operand> operands, ModuleFrame call, Side side)
    : edge_(std::make_shared<detail::CallEdge>(
          detail::CallEdge{std::move(operands), std::move(call), side})) {
  detail::for_each_port(edge_->operands, [&](const Port& port) {
    detail::GraphBody::of(*port.node).edges[port.node].push_back(edge_);
  });
}

CallOperands CallOperands::map(const std::function<Port(const Port&)>& f) const {
  return edge_ ? CallOperands(detail::map_ports(operands(), f), edge_->call, edge_->side)
               : CallOperands();
}

const std::vector<Operand>& CallOperands::operands() const {
  static const std::vector<Operand> none;
  return edge_ ? edge_->operands : none;
}

namespace detail {

bool CallEdge::encloses(const Node& node) const {
  return std::ranges::any_of(node.modules, [&](const ModuleFrame& frame) {
    return frame.path == call.path && frame.call == call.call;
  });
}

bool CallEdge::names(const Port& port) const {
  return std::ranges::any_of(
      operands, [&](const Operand& leaf) { return std::ranges::count(leaf.ports(), port) > 0; });
}

std::vector<std::shared_ptr<CallEdge>> GraphBody::edges_at(const Node& node) const {
  std::vector<std::shared_ptr<CallEdge>> live;
  if (const auto found = edges.find(&node); found != edges.end()) {
    for (const std::weak_ptr<CallEdge>& noted : found->second) {
      bool names_node = false;
      if (const std::shared_ptr<CallEdge> edge = noted.lock()) {
        for_each_port(edge->operands, [&](const Port& port) { names_node |= port.node == &node; });
        if (names_node) {
          live.push_back(edge);
        }
      }
    }
  }
  return live;
}

void GraphBody::redirect_edges(const Node& source,
                               const std::function<Port(const CallEdge&, Port)>& change) {
  for (const std::shared_ptr<CallEdge>& edge : edges_at(source)) {
    for_each_port(edge->operands, [&](Port& port) {
      if (port.node == &source) {
        port = change(*edge, port);
        edges[port.node].push_back(edge);
      }
    });
  }
}

}  // namespace detail
}  // namespace strata
