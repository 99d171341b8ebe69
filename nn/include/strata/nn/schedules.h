#pragma once

#include <strata/nn/optimizers.h>

#include <cstdint>
#include <functional>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::nn {

/// A number for each step, from step 0 on.
using Curve = std::function<double(int64_t step)>;

/// Sets the rate of each group to the one that it had at first, times a curve. It starts at step 0.
/// The optimiser must outlive it.
///
///     nn::Schedule schedule(optimizer, nn::curves::warm_up(100, nn::curves::cosine(900)));
///     ...
///     optimizer.step();
///     schedule.step();
class Schedule {
 public:
  /// `momentum`, if given, is the momentum itself rather than a factor.
  Schedule(Optimizer& optimizer, Curve factor, Curve momentum = {});

  /// In a trace, it is each run of the graph that takes the step, so the schedule must outlive
  /// that.
  void step();
  /// Throws TraceError in a trace that captures the schedule.
  [[nodiscard]] int64_t steps() const;

  /// The step and the first rates. The curves are no part of it.
  [[nodiscard]] TensorMap state_dict() const;
  /// Sets the optimiser's rates too. Throws StateError.
  void load_state_dict(const TensorMap& state);

 private:
  /// Tells a graph that this very object has died, and knows the trace that made it, if any.
  class Life {
   public:
    Life();
    Life(const Life& /*other*/) : Life() {}
    // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it stays what it is.
    Life& operator=(const Life& /*other*/) { return *this; }
    ~Life() = default;

    [[nodiscard]] std::weak_ptr<const void> watch() const { return maker_; }
    /// Whether calls go where they went when it was made, be that a trace or none.
    [[nodiscard]] bool is_local() const;

   private:
    std::shared_ptr<const void> maker_;
  };

  [[nodiscard]] std::vector<double> all_first_rates() const;
  void move_to(int64_t step, std::vector<double> first_rates);

  Optimizer* optimizer_;
  Curve factor_;
  Curve momentum_;
  int64_t steps_ = 0;
  std::vector<double> first_rates_;
  Life life_;
};

/// The usual factors, with the PyTorch scheduler that each matches. One that has a length keeps its
/// last value for ever.
namespace curves {

/// Falls by the factor `gamma` every `step_size` steps: StepLR.
[[nodiscard]] Curve step(int64_t step_size, double gamma = 0.1);
/// Falls by the factor `gamma` at each milestone: MultiStepLR.
[[nodiscard]] Curve multi_step(std::vector<int64_t> milestones, double gamma = 0.1);
/// `gamma^step`: ExponentialLR.
[[nodiscard]] Curve exponential(double gamma);
/// From 1 down to `last`, along half a wave: CosineAnnealingLR.
[[nodiscard]] Curve cosine(int64_t steps, double last = 0);
/// LinearLR.
[[nodiscard]] Curve linear(int64_t steps, double first, double last);
/// Rises evenly over the first `steps` steps, from `1 / steps` to 1, and then follows `rest` from
/// its step 0, or stays at 1.
[[nodiscard]] Curve warm_up(int64_t steps, Curve rest = {});

struct OneCycleOptions {
  /// The share of the steps that it spends rising.
  double pct_start = 0.3;
  /// The peak over the first value.
  double div_factor = 25;
  /// The first value over the last.
  double final_div_factor = 1e4;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
};

/// Up to 1 and down again: OneCycleLR, whose `max_lr` is the optimiser's own rate.
[[nodiscard]] Curve one_cycle(int64_t total_steps, const OneCycleOptions& options = {});
/// The momentum that goes with it, which falls while the rate rises.
[[nodiscard]] Curve one_cycle_momentum(int64_t total_steps, const OneCycleOptions& options = {});

}  // namespace curves

struct PlateauOptions {
  /// Whether a greater metric is a better one.
  bool maximize = false;
  double factor = 0.1;
  /// How many steps without improvement it bears.
  int64_t patience = 10;
  /// The least improvement that counts: a share of the best metric, or else an amount.
  double threshold = 1e-4;
  bool is_relative = true;
  /// How many steps it waits after a reduction before it counts again.
  int64_t cooldown = 0;
  double min_lr = 0;
  /// A reduction by no more than this is skipped.
  double eps = 1e-8;
};

/// Lowers the rates when a metric has stopped improving. NaN is no improvement.
class ReduceLROnPlateau {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});

  void step(double metric);

  [[nodiscard]] TensorMap state_dict() const;
  /// Throws StateError.
  void load_state_dict(const TensorMap& state);

 private:
  struct Progress {
    double best;
    int64_t bad_steps = 0;
    int64_t cooldown_left = 0;
  };

  Optimizer* optimizer_;
  PlateauOptions options_;
  Progress progress_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
