#pragma once

#include <strata/graph/node.h>

namespace strata::detail {

/// The module that owns a graph, which gives the attributes and makes the module calls in it.
class GraphHost {
 public:
  GraphHost() = default;
  GraphHost(const GraphHost&) = delete;
  GraphHost& operator=(const GraphHost&) = delete;
  virtual ~GraphHost() = default;

  [[nodiscard]] virtual Tensor attribute(const Node& node) = 0;

  /// Gives one value for each of the node's results, and binds the symbols that it defines.
  [[nodiscard]] virtual Values call_module(const Node& node, Values args, Bindings& bindings) = 0;

  /// Called just before a call that writes to some of its `args`.
  virtual void before_write(const Node& node, Arguments args) = 0;
};

}  // namespace strata::detail
