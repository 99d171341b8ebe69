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

  [[nodiscard]] const InputGuards& guards() const { return guards_; }

  /// Checks `args` first.
  [[nodiscard]] Values call(Arguments args) const;
  [[nodiscard]] Values run(Values args, Bindings& bindings, GraphHost* host) const;

 private:
  class Run;

  struct Read {
    uint32_t slot;
    /// Nothing reads the slot afterwards, so its value is moved out.
    bool is_last = false;
  };

  /// Each result of each node has a slot, which holds it from then until its last use.
  struct Step {
    const Node* node;
    uint32_t first_slot;
    /// One for each port among the node's operands, in order.
    SmallVector<Read, 4> reads = {};
    SmallVector<uint32_t, 4> frees = {};
  };

  ShapeEnv env_;
  InputGuards guards_;
  std::vector<Step> steps_;
  uint32_t slot_count_ = 0;
};

}  // namespace strata::detail
