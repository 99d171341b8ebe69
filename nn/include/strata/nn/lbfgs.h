#pragma once

#include <strata/nn/optimizers.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::nn {

enum class LineSearch : uint8_t {
  /// Each iteration goes `lr` times as far as the estimate of the curvature suggests.
  none,
  /// It starts there, and looks for a point where the loss has fallen and the slope has flattened.
  strong_wolfe,
};

struct LBFGSOptions {
  double lr = 1;
  /// The most iterations in one step.
  int64_t max_iter = 20;
  /// A step ends once it has called the closure so often, within a line search too. By default,
  /// `max_iter * 5 / 4`.
  std::optional<int64_t> max_eval = std::nullopt;
  /// A step ends when no element of the gradient is larger.
  double tolerance_grad = 1e-7;
  /// A step ends when the loss, or every parameter, changes by less.
  double tolerance_change = 1e-9;
  /// How many iterations the estimate of the curvature remembers. Each takes twice the parameters'
  /// memory.
  int64_t history_size = 100;
  LineSearch line_search_fn = LineSearch::none;
  bool maximize = false;
};

/// Limited-memory BFGS, for a smooth loss that is the same function at each call. It treats all its
/// parameters as one vector, so they form one group.
///
///     nn::LBFGS optimizer(model.parameters(), {.line_search_fn = nn::LineSearch::strong_wolfe});
///     optimizer.step([&] {
///       optimizer.zero_grad();
///       const Tensor loss = mse_loss(model(x), y);
///       loss.backward();
///       return loss;
///     });
///
/// A loss or gradient that is not finite makes the line search try a shorter step, and anywhere
/// else is a ValueError. A step that throws, as it does if the closure throws, leaves the
/// parameters and the optimiser as they were before it.
///
/// A step branches on the loss, so tracing one is a TraceError, and `compile` runs it eagerly.
/// Compile the closure instead.
class LBFGS final : public Optimizer {
 public:
  /// Throws ValueError if there are no parameters, or if one is no leaf or comes twice.
  explicit LBFGS(const std::vector<Tensor>& parameters, const LBFGSOptions& options = {});

  [[nodiscard]] const LBFGSOptions& options(size_t group) const;
  void set_options(size_t group, const LBFGSOptions& options);

  /// The iterations of all steps so far.
  [[nodiscard]] int64_t iterations() const;

  using Optimizer::step;
  /// Throws TypeError: it needs a closure.
  void step() override;
  void zero_grad() override;
  [[nodiscard]] size_t group_count() const override { return 1; }
  [[nodiscard]] double lr(size_t group) const override { return options(group).lr; }
  void set_lr(size_t group, double lr) override;
  /// Throws ValueError: it has none.
  void set_momentum(size_t group, double momentum) override;
  /// The options and the history, whose vectors run over all the parameters.
  [[nodiscard]] TensorMap state_dict() const override;
  void load_state_dict(const TensorMap& state) override;

 private:
  struct State;

  Tensor step_with(const Closure& closure) override;

  std::shared_ptr<State> state_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
