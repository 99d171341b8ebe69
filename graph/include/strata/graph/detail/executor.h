#pragma once

#include <strata/graph/graph.h>

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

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

/// Gives the results of a node for its operands. It holds the only reference to an operand that no
/// later node needs.
using Routine = std::function<Values(Arguments)>;
using Routines = std::unordered_map<const Node*, Routine>;

/// A graph in which routines stand in for some of the calls, and for all module calls.
class RoutedGraph {
 public:
  RoutedGraph(Graph graph, Routines routines);

  /// Nothing if the graph's guards refuse `args`.
  [[nodiscard]] std::optional<Values> try_call(Arguments args) const;

 private:
  Graph graph_;
  std::shared_ptr<const Interpreter> interpreter_;
};

}  // namespace strata::detail
