#pragma once

#include <strata/modes/vmap.h>

#include <memory>
#include <vector>

#include "module_core.h"

namespace strata::detail {

/// The backward hooks of one call of a module.
///
/// The call's arguments and results each pass a *gate*: two calls that change nothing, with a
/// tensor hook on each. Backward runs later nodes first, so the hooks on the second calls have
/// collected all gradients of a side before one on the first calls is asked for its replacement.
class BackwardHooks : public std::enable_shared_from_this<BackwardHooks> {
 public:
  /// Null if the module has none, or grad mode is off.
  [[nodiscard]] static std::shared_ptr<BackwardHooks> of(const std::shared_ptr<ModuleCore>& core);
  BackwardHooks(std::shared_ptr<const ModuleCore> core, HookEntries before, HookEntries after);

  /// Gives what `forward` takes in the place of `args`. It leaves alone those that are `fixed`.
  [[nodiscard]] ValueTree gate_arguments(const ValueTree& args, const std::vector<bool>& fixed);
  /// Gives what the caller gets in the place of `result`. `inputs` has the keywords too.
  [[nodiscard]] ValueTree gate_result(const ValueTree& inputs, const ValueTree& result);

 private:
  enum class Side : uint8_t { arguments, results };

  /// A tensor that a gate passes as a view, or else as a copy.
  struct Passing {
    size_t leaf;
    bool is_copied;
  };

  struct Gathered {
    std::vector<Tensor> grads;
    bool is_settled = false;
  };

  /// What one backward pass has brought so far. A graph that holds the hooks may have run several
  /// times, so the pass may come by again.
  struct Pass {
    Gathered arguments;
    Gathered results;
    /// Whether it came to the results again before it had come to the arguments.
    bool is_mixed_up = false;
  };

  void gate(Side side, Values& leaves, const std::vector<Passing>& passing);
  void refuse_later_writes(const Tensor& view, const ValueTree& inputs);

  [[nodiscard]] Pass& pass();
  void collect(Side side, size_t leaf, const Tensor& grad);
  [[nodiscard]] Tensor replacement(Side side, size_t leaf, const Tensor& grad);
  /// What the hooks make of the gradients of `side`.
  [[nodiscard]] std::vector<Tensor> run(Side side, const Pass& pass) const;
  /// Has each of `hooks` replace the first of `shown`.
  [[nodiscard]] std::vector<Tensor> run_each(const HookEntries& hooks,
                                             std::vector<std::vector<Tensor>> shown) const;
  [[nodiscard]] bool is_removed() const;

  std::shared_ptr<const ModuleCore> core_;
  HookEntries before_;
  HookEntries after_;
  size_t argument_count_ = 0;
  size_t result_count_ = 0;
  /// Where the examples of `vmap`s lie in each argument, and then in each result.
  std::vector<std::vector<BatchDim>> dims_;
  bool gates_arguments_ = false;
  /// The memory of each gated argument with its version, until `forward` has returned.
  std::vector<std::pair<Storage, uint64_t>> versions_;
};

}  // namespace strata::detail
