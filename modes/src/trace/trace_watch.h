#pragma once

#include <strata/autograd/autograd.h>
#include <strata/core/detail/host_watch.h>
#include <strata/dispatch/detail/capture_watch.h>

#include <memory>
#include <vector>

#include "trace/tracer.h"

namespace strata::detail {

/// Records what a traced function does about gradients as calls of <strata/modes/low_level.h>, and
/// records or refuses what it does to generators.
class TraceWatch : public CaptureWatch, HostWatch {
 public:
  explicit TraceWatch(Tracer& tracer);
  ~TraceWatch() override;

  void hear_mode_entered(const Mode& mode) override;
  void hear_question(const Tensor& tensor, bool answer) override;
  void hear_backward(std::span<const Tensor> inputs, bool retains_graph) override;
  std::function<void()> add_hook(const Tensor& tensor, Hook hook) override;
  Values pass_to(Mode& mode, const Op& op, Arguments args) override;

  /// Whether entering `mode` does more than a graph of its calls would.
  [[nodiscard]] static bool has_own_effects(const Mode& mode);

  /// Erases the calls that no run needs. Says whether a hook is left.
  bool finish(Graph& graph);

 private:
  class RecordedHook;

  /// A call that matters until a backward pass in the trace has gone by and freed the tape.
  struct Pending {
    Node* call;
    std::shared_ptr<RecordedHook> hook;
    HookHandle on_tape;
  };

  void take_seed(uint64_t seed) override;
  void hear_state_set() override;
  void hear_failed_read() override;
  void hear_host_access() override;
  void hear_generator_made(const Generator& generator) override;
  [[nodiscard]] bool is_current() const override { return CaptureWatch::current() == this; }

  void check_draws(const Op& op, Arguments args);
  void follow(const Tensor& tensor, Node& call, std::shared_ptr<RecordedHook> hook);

  Tracer& tracer_;
  std::vector<Pending> pending_;
  bool pass_retains_graph_ = false;
  /// A plain call would start each of them afresh, but the graph would hold one for all its runs.
  std::vector<Generator> own_generators_;
  Tracer::Listener listener_;
};

}  // namespace strata::detail
