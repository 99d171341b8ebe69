#pragma once

#include <strata/autograd/autograd.h>
#include <strata/dispatch/detail/capture_watch.h>

#include <memory>
#include <vector>

#include "trace/tracer.h"

namespace strata::detail {

/// Records what a traced function does about gradients as calls of <strata/modes/low_level.h>.
class TraceWatch : public CaptureWatch {
 public:
  explicit TraceWatch(Tracer& tracer) : CaptureWatch(tracer), tracer_(tracer) {}
  ~TraceWatch() override;

  void hear_question(const Tensor& tensor, bool answer) override;
  void hear_backward(std::span<const Tensor> inputs, bool retains_graph) override;
  std::function<void()> add_hook(const Tensor& tensor, Hook hook) override;
  Values pass_to(Mode& mode, const Op& op, Arguments args) override;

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

  void follow(const Tensor& tensor, Node& call, std::shared_ptr<RecordedHook> hook);

  Tracer& tracer_;
  std::vector<Pending> pending_;
  bool pass_retains_graph_ = false;
};

}  // namespace strata::detail
