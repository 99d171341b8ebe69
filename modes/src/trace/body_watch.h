#pragma once

#include <string>

#include "trace/trace_watch.h"

namespace strata::detail {

/// Throws EffectFound at what a body's graph would lose. That graph runs beneath the tape and is
/// differentiated as a whole, so it cannot hold a hook as a trace can.
class BodyWatch final : public TraceWatch {
 public:
  /// Unless it `stops_at_modes`, it records them as a trace does.
  BodyWatch(Tracer& tracer, bool stops_at_modes)
      : TraceWatch(tracer), own_tracer_(tracer), stops_at_modes_(stops_at_modes) {}

  [[nodiscard]] bool stops_at_modes() const override { return stops_at_modes_; }

  [[noreturn]] void hear_effect(std::string_view what) override;
  void hear_mode_entered(const Mode& mode) override;
  void hear_question(const Tensor& tensor, bool answer) override;
  void hear_backward(std::span<const Tensor> inputs, bool retains_graph) override;
  std::function<void()> add_hook(const Tensor& tensor, Hook hook) override;

  /// Throws again, in case the function has caught it.
  void check() const;
  /// Call once the function has returned.
  void finish();

 private:
  void hear_failed_read() override { has_failed_read_ = true; }
  void hear_host_access() override;

  const Tracer& own_tracer_;
  bool stops_at_modes_;
  bool has_failed_read_ = false;
  std::string effect_;
};

}  // namespace strata::detail
