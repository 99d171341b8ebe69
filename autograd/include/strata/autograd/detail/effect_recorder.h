#pragma once

#include <strata/autograd/detail/node.h>
#include <strata/dispatch/mode.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

namespace strata::detail {

/// Takes down what a traced function does to state on the host, such as a real tensor's `grad()`.
/// That state stays as it is, and each run of the graph makes the change.
class EffectRecorder {
 public:
  /// Tells one trace or captured body from another. All zeros outside them.
  struct Place {
    friend bool operator==(const Place&, const Place&) = default;

    const Mode* tracer = nullptr;
    uint64_t trace = 0;
  };

  EffectRecorder(const EffectRecorder&) = delete;
  EffectRecorder& operator=(const EffectRecorder&) = delete;

  /// That of the trace to which this thread's calls go. Null outside one, and in a body.
  [[nodiscard]] static EffectRecorder* current();
  /// The same, but a body cannot go on. `what` completes "the function ...".
  [[nodiscard]] static EffectRecorder* for_effect(std::string_view what);
  [[nodiscard]] static Place place();
  /// Throws TraceError in a trace, and ends the capture of a body.
  static void refuse(std::string_view what, std::string_view way_out);

  /// Has each run call `effect` here, with its values of `tensors`, to which it `writes` or not.
  virtual void record_effect(std::string name, std::span<const Tensor> tensors, bool writes,
                             std::function<void(std::span<const Tensor>)> effect) = 0;
  /// Stands for what `read` gives at this point of each run, which must lie as `spec` does.
  [[nodiscard]] virtual Tensor record_read(std::string name, const TensorSpec& spec, Device device,
                                           std::function<Tensor()> read) = 0;
  /// Has each run test `holds` before it does anything. `assumed` completes "traced while ...".
  virtual void record_guard(std::string assumed, std::function<bool()> holds) = 0;

  /// A write to `tensor` is put off until a functionalized function returns.
  virtual void note_deferred_write(const Tensor& tensor) = 0;
  virtual void note_backward_pass() = 0;
  /// Call before a tensor of the tape is told whether to require grad.
  virtual void note_requires_grad(const Tensor& tensor, bool requires_grad) = 0;

  /// What the function has left in each `grad()`: nothing for a sum that only a run can work out.
  std::unordered_map<const autograd::GradSlot*, std::optional<Tensor>> gradients;

 protected:
  explicit EffectRecorder(const Mode& tracer);
  virtual ~EffectRecorder();

  [[nodiscard]] EffectRecorder* outer() const { return outer_; }

 private:
  [[noreturn]] virtual void throw_refusal(const std::string& message) const = 0;

  const Mode& tracer_;
  uint64_t serial_;
  EffectRecorder* outer_;
};

/// Gives tensors back the histories that they had when they were added, as it ends.
class HistoryKeeper {
 public:
  HistoryKeeper() = default;
  HistoryKeeper(const HistoryKeeper&) = delete;
  HistoryKeeper& operator=(const HistoryKeeper&) = delete;
  ~HistoryKeeper();

  /// With its base, if it is a view. The first time counts.
  void add(const Tensor& tensor);

 private:
  std::unordered_map<const void*, std::pair<Tensor, autograd::Edge>> kept_;
};

}  // namespace strata::detail
