#pragma once

#include <strata/graph/graph.h>

#include <unordered_map>
#include <vector>

namespace strata::detail {

/// Holds the arguments of a run against what the graph was traced for.
class InputGuards {
 public:
  explicit InputGuards(const Graph& graph);

  /// Binds the inputs' symbols, and gives the arguments in the layouts that the graph expects.
  /// Throws GuardError.
  [[nodiscard]] Values admit(Arguments args, Bindings& bindings) const;

  /// The same without testing the environment's ranges and guards.
  [[nodiscard]] Values bind(Arguments args, Bindings& bindings) const;

  /// Whether the graph would do the same for a copy of this input.
  [[nodiscard]] bool takes_copy(size_t index) const { return !inputs_[index].needs_original; }

  /// Whether `args` need no `admit`: the graph has no use for symbols, and they are like its
  /// examples.
  [[nodiscard]] bool waves_through(Arguments args) const;

 private:
  struct Input {
    const Node* node;
    /// The graph writes to it, returns a view of it or reads it by raw offsets, so a copy will not
    /// do.
    bool needs_original;
    /// The graph changes its geometry, which another input would show if it were the same tensor.
    bool changes_geometry = false;
  };

  void check_aliasing(Arguments args, size_t index) const;

  std::vector<Input> inputs_;
  std::vector<Tensor> constants_;
  ShapeEnv env_;
  bool is_static_ = true;
};

}  // namespace strata::detail
