#pragma once

#include <strata/graph/graph.h>

// Faster ways to run a graph, which a later layer supplies.
namespace strata::detail {

/// Takes over the runs of one graph.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Gives what `interpret(args)` would. Several threads may call it at once.
  [[nodiscard]] virtual Values run(const Graph& graph, Arguments args,
                                   const BoxedFunction& interpret) = 0;

  /// Called before the first run, and before the first after each edit.
  virtual void start_over(const Graph& graph) = 0;
};

}  // namespace strata::detail
