#pragma once

#include <strata/dispatch/mode.h>

#include <functional>
#include <span>
#include <string_view>
#include <utility>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Hears what a function that is being captured does besides calling operators. It may throw to end
/// the capture, so tell it before the deed.
class CaptureWatch {
 public:
  using Hook = std::function<Tensor(const Tensor&)>;

  /// For Strata's own code, whose questions decide nothing that a graph would freeze.
  class [[nodiscard]] Pause {
   public:
    Pause() = default;
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { thread_state.watch = paused_; }

   private:
    CaptureWatch* paused_ = std::exchange(thread_state.watch, nullptr);
  };

  CaptureWatch(const CaptureWatch&) = delete;
  CaptureWatch& operator=(const CaptureWatch&) = delete;

  /// That of the capture which a call made now would go to, or null.
  [[nodiscard]] static CaptureWatch* current() {
    CaptureWatch* const watch = thread_state.watch;
    return watch != nullptr && watch->is_listening() ? watch : nullptr;
  }

  /// See `note_effect`.
  virtual void hear_effect(std::string_view /*what*/) {}
  /// Whether the function would rather run plainly than have a mode see only its capture.
  [[nodiscard]] virtual bool stops_at_modes() const { return false; }
  virtual void hear_mode_entered(const Mode& /*mode*/) {}
  /// The function has asked whether `tensor`, which has no data, requires grad.
  virtual void hear_question(const Tensor& /*tensor*/, bool /*answer*/) {}
  /// A pass over the tape begins. It has no `inputs` if it accumulates into the leaves.
  virtual void hear_backward(std::span<const Tensor> /*inputs*/, bool /*retains_graph*/) {}

  /// Puts `hook` on a tensor of the tape, and gives what removes it.
  [[nodiscard]] virtual std::function<void()> add_hook(const Tensor& tensor, Hook hook) = 0;
  /// Has `mode` handle a call.
  [[nodiscard]] virtual Values pass_to(Mode& mode, const Op& op, Arguments args) {
    return mode.handle(op, args);
  }

 protected:
  explicit CaptureWatch(const Mode& tracer);
  virtual ~CaptureWatch();

 private:
  [[nodiscard]] bool is_listening() const;

  const Mode& tracer_;
  CaptureWatch* outer_;
};

/// Call this before running code that should run each time its caller does, and on real tensors.
/// If that caller is a body, its capture ends here, and it runs as plain code.
/// `what` completes "the function ...": "calls a module that has hooks".
void note_effect(std::string_view what);

}  // namespace strata::detail

#pragma GCC visibility pop
