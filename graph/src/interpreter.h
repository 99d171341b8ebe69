#pragma once

#include <strata/graph/detail/host.h>
#include <strata/graph/graph.h>

#include <cstdint>
#include <vector>

#include "input_guards.h"

namespace strata::detail {

/// Runs a verified graph. It is made once for each state of the graph, and never changes.
class Interpreter {
 public:
  explicit Interpreter(const Graph& graph);

  /// Checks `args` first.
  [[nodiscard]] Values call(Arguments args) const;
  [[nodiscard]] Values run(Values args, Bindings& bindings, GraphHost* host) const;

 private:
  class Run;

  /// Each result of each node has a slot, which holds it from then until its last use.
  struct Step {
    const Node* node;
    uint32_t first_slot;
    /// The slot of each port among the node's operands, in order.
    SmallVector<uint32_t, 4> reads;
    SmallVector<uint32_t, 4> frees;
  };

  ShapeEnv env_;
  InputGuards guards_;
  std::vector<Step> steps_;
  uint32_t slot_count_ = 0;
};

}  // namespace strata::detail
