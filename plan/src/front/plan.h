#pragma once

#include <strata/core/detail/handle_watch.h>

#include "front/tracing.h"
#include "run/lifetimes.h"

namespace strata::planning {

/// What a plan is made from, besides the call.
struct PlanRequest {
  const PlanOptions& options;
  detail::PlannerTraits traits;
  const Signature& signature;
  /// See `PlannedCall`.
  const Graph* graph;
  Variation varies;
  /// The operands that have changed too often to be taken for weights.
  std::vector<bool> is_restless;
  /// See `JointTrace`.
  std::vector<bool> wanted_tangents;
};

/// A compiled function, for the calls of one kind whose sizes meet its guards. Its *operands* are
/// the arguments, and then the tensors that it captures.
class Plan {
 public:
  /// If no plan can be made it has a `refusal`. Throws TraceError if the trace has left something
  /// behind.
  Plan(detail::PlannedCall& call, const PlanRequest& request);

  /// Whether the state outside is as it was for the trace, which it may become again.
  [[nodiscard]] bool assumptions_hold() const;
  /// Whether it can never serve again, since an operator or a captured tensor has changed.
  [[nodiscard]] bool is_outdated() const;
  /// The operands from whose earlier elements it holds something.
  [[nodiscard]] SmallVector<size_t, 4> changed_weights(Arguments args) const;
  /// Whether it would write to memory that two operands share.
  [[nodiscard]] bool is_entangled_in(Arguments args) const {
    return writes_ && has_overlap(args, {});
  }
  /// Why it cannot take these very tensors, or nothing.
  [[nodiscard]] std::string_view obstacle_in(Arguments args) const;
  /// Whether writing to `places` at any time leaves the operands as they are.
  [[nodiscard]] bool can_write_to(Arguments places, Arguments args) const;

  /// Undefined for an argument that is no tensor.
  [[nodiscard]] const Tensor& operand(size_t index, Arguments args) const;
  [[nodiscard]] const Program& program() const { return lowered_.program; }
  [[nodiscard]] std::span<const BufferId> operand_buffers() const { return lowered_.operands; }
  [[nodiscard]] std::span<const BufferId> tangent_buffers() const { return lowered_.tangents; }

  std::string refusal;
  /// Whether that has nothing to do with which sizes were symbolic.
  bool is_refused_for_good = false;
  FunctionTrace trace;
  std::optional<JointTrace> joint;
  std::optional<Lifetimes> lifetimes;
  /// By operand.
  std::vector<bool> is_written;
  /// Whether it serves only arguments that begin where the examples did, or meet its guards on
  /// that.
  bool uses_offsets = false;
  /// Whether a backward pass that the plan cannot make may run the graph again.
  bool can_recompute = false;
  /// What that graph draws from.
  std::vector<Generator> generators;
  /// Whether an operand would have been a weight had it not been restless.
  bool has_restless = false;
  std::vector<std::string> unpacked;

 private:
  /// How a captured tensor was.
  struct Capture {
    const Tensor* tensor;
    TensorSpec spec;
    const void* storage;
    bool tracks_grad;
  };

  /// An operand that was baked, or else one that would have been if it had not been exposed.
  struct Weight {
    size_t operand;
    Tensor tensor;
    uint64_t version;
    bool is_exposed;
  };

  void compile(Arguments args, const PlanRequest& request);
  void lower(Arguments args, const PlanRequest& request);
  void fix_weights(Arguments args, const PlanRequest& request);
  void check_gradient_plan(Arguments args);
  void watch_surroundings(bool reads_variables);
  [[nodiscard]] bool has_overlap(Arguments args, Arguments places) const;

  LoweredProgram lowered_;
  std::vector<size_t> originals_;
  std::vector<Capture> captures_;
  std::vector<Weight> weights_;
  std::deque<detail::HandleWatch> watches_;
  bool writes_ = false;
  uint64_t table_epoch_ = 0;
  std::optional<uint64_t> slots_filled_;
};

}  // namespace strata::planning
