#pragma once

#include <strata/graph/node.h>

#include <functional>

namespace strata::detail {

/// What a graph runs on behalf of: the module that owns it, or a program.
class GraphHost {
 public:
  GraphHost() = default;
  GraphHost(const GraphHost&) = delete;
  GraphHost& operator=(const GraphHost&) = delete;
  virtual ~GraphHost() = default;

  /// Makes a whole run, for which `interpret` makes the graph's calls.
  [[nodiscard]] virtual Values conduct(Values args,
                                       const std::function<Values(Values)>& interpret) {
    return interpret(std::move(args));
  }

  // Unless they are overridden, these two throw GraphError.

  [[nodiscard]] virtual Tensor attribute(const Node& node);

  /// Gives one value for each of the node's results, and binds the symbols that it defines.
  [[nodiscard]] virtual Values call_module(const Node& node, Values args, Bindings& bindings);

  [[nodiscard]] virtual Tensor constant(const Node& node) { return node.constant(); }

  /// Called just before a call that writes to some of its `args`.
  virtual void before_write(const Node& /*node*/, Arguments /*args*/) {}

  /// Makes the call of an operator. It may change `args`.
  [[nodiscard]] virtual Values call(const Node& node, Values& args);

  /// Gives the results of a run for those of the graph.
  [[nodiscard]] virtual Values finish(Values results) { return results; }

  /// Whether a trace of a run may stand in for the later ones on like arguments.
  [[nodiscard]] virtual bool is_repeatable() const { return false; }
};

}  // namespace strata::detail
