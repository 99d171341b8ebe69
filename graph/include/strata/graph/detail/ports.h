#pragma once

#include <strata/graph/node.h>

#include <functional>
#include <unordered_map>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Calls `visit` on each port among `operands` that is not null.
template <class Operands, class Visit>
void for_each_port(Operands&& operands, const Visit& visit) {
  for (auto& operand : operands) {
    for (auto& port : operand.ports()) {
      if (port.node != nullptr) {
        visit(port);
      }
    }
  }
}

/// A copy of `operands` with each port that is not null replaced by `f(port)`.
template <class F>
[[nodiscard]] std::vector<Operand> map_ports(std::span<const Operand> operands, const F& f) {
  std::vector<Operand> mapped(operands.begin(), operands.end());
  for_each_port(mapped, [&](Port& port) { port = f(port); });
  return mapped;
}

struct PortHash {
  size_t operator()(const Port& port) const {
    return std::hash<const Node*>()(port.node) + port.result + 31 * size_t{port.item.value_or(0)};
  }
};

template <class T>
using PortMap = std::unordered_map<Port, T, PortHash>;

}  // namespace strata::detail

#pragma GCC visibility pop
