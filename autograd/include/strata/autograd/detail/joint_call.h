#pragma once

#include <strata/dispatch/op.h>

#include <memory>
#include <span>
#include <vector>

// Many calls that the tape takes for one.
namespace strata::detail {

/// What the tape holds behind some tensors that require grad.
struct TapeSurvey {
  /// For each tensor, whether another of them was computed from it.
  std::vector<bool> is_inner;
  /// For each, whether a pass from it would meet a node that an earlier pass has freed.
  std::vector<bool> is_spent;
  bool holds_tensors = false;
};

/// It looks no further back than the `sources`.
[[nodiscard]] TapeSurvey survey_tape(std::span<const Tensor> tensors,
                                     std::span<const Tensor> sources);

[[nodiscard]] bool has_gradient_hooks(const Tensor& tensor);

/// The backward half of such a call.
class JointPullback : public Pullback {
 public:
  [[nodiscard]] bool skips_unused_results() const final { return true; }

  /// Is given the call's node before any result has it for a history.
  virtual void save(VjpContext& context) = 0;

  /// Whether another result was computed from this one. The gradient that it gets that way never
  /// reaches the tape, so nothing may ask for it there.
  [[nodiscard]] virtual bool is_inner(size_t result) const = 0;

  /// Whether the calls that it stands for would have saved tensors, and so serve only one pass.
  [[nodiscard]] virtual bool holds_tensors() const = 0;
};

/// Makes `results`, which are new, the outputs of one node. `op` takes and gives a list of tensors.
void record_joint_call(const Op& op, std::vector<Tensor> operands, std::span<const Tensor> results,
                       std::unique_ptr<JointPullback> pullback);

}  // namespace strata::detail
