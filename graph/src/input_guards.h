#pragma once

#include <strata/graph/graph.h>

#include <unordered_map>
#include <vector>

#include "other_strides.h"

namespace strata::detail {

/// An argument has other strides than its example, and the graph can tell a copy from it.
class StridesError final : public GuardError {
 public:
  StridesError(const Node& node, std::string message)
      : GuardError(std::move(message)), input(&node) {}

  const Node* input;
};

/// Holds the arguments of a run against what the graph was traced for.
class InputGuards {
 public:
  explicit InputGuards(const Graph& graph);

  /// Binds the inputs' symbols, and gives the arguments in the layouts that the graph expects.
  /// Throws GuardError. A caller that passes `kept_strides` runs the graph through
  /// `other_strides()` if that has been set.
  [[nodiscard]] Values admit(Arguments args, Bindings& bindings,
                             bool* kept_strides = nullptr) const;

  /// The same without testing the environment's ranges and guards. With `any_strides`, the caller
  /// has seen to the layouts.
  [[nodiscard]] Values bind(Arguments args, Bindings& bindings, bool* kept_strides = nullptr,
                            bool any_strides = false) const;

  [[nodiscard]] const OtherStrides& other_strides() const { return other_strides_; }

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
    /// It needs its original only in case that shares memory with something that is written.
    bool is_only_read = false;
  };

  /// Narrows down which arguments need to be compared with all the others.
  struct Sharing {
    /// For each argument, whether it may share memory otherwise than its example did.
    SmallVector<bool, 8> may_differ;
    /// The arguments that may overlap a constant, or one whose example lay in another storage.
    SmallVector<size_t, 2> overlapping;
  };

  /// The first input whose example lay in the same storage.
  [[nodiscard]] size_t group_of(size_t index) const {
    return inputs_[index].node->aliased_input.value_or(index);
  }
  [[nodiscard]] Sharing sharing_of(Arguments args) const;
  [[nodiscard]] Tensor admit_layout(Arguments args, size_t index, Bindings& bindings,
                                    bool* kept_strides) const;
  [[nodiscard]] bool overlaps_another(Arguments args, size_t index) const;
  void check_aliasing(Arguments args, size_t index) const;
  void check_constants(Arguments args, const Sharing& sharing) const;

  std::vector<Input> inputs_;
  std::vector<Tensor> constants_;
  /// Those whose writes were functionalized, and those that are fakes of an enclosing trace.
  std::vector<const Node*> checked_constants_;
  OtherStrides other_strides_;
  ShapeEnv env_;
  bool is_static_ = true;
  bool checks_aliasing_ = false;
};

}  // namespace strata::detail
