#pragma once

#include <strata/core/tensor_map.h>
#include <strata/nn/state_error.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Optimisers with PyTorch's formulas and defaults. Options that are out of range throw ValueError.
// A complex number is optimised as its two real parts.
//
//     nn::AdamW optimizer(matrices, {.lr = 3e-4, .weight_decay = 0.1});
//     optimizer.add_group(biases, {.lr = 3e-4, .weight_decay = 0});
namespace strata::nn {

/// What all optimisers have. Their parameters stand in *groups*, each with its own options. Asking
/// for a group that does not exist throws IndexError.
class Optimizer {
 public:
  /// Drops the gradients, computes the loss and its gradients, and gives the loss.
  using Closure = std::function<Tensor()>;

  Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient, in one pass over its memory. In a trace, it is
  /// each run of the graph that takes the step, with the options and the state of that time.
  virtual void step() = 0;
  /// Calls `closure` with gradients enabled, steps, and gives the loss from before the step. Only
  /// `LBFGS` needs this form, and calls it more than once.
  Tensor step(const Closure& closure);
  /// Drops the gradients.
  virtual void zero_grad() = 0;

  [[nodiscard]] virtual size_t group_count() const = 0;
  [[nodiscard]] virtual double lr(size_t group) const = 0;
  virtual void set_lr(size_t group, double lr) = 0;
  /// For Adam, that is the first of its betas.
  virtual void set_momentum(size_t group, double momentum) = 0;

  /// Each group's options, and the step count and buffers of each parameter, by its
  /// position. The buffers share memory with the optimiser's. They are float32 for a
  /// parameter of a half type.
  [[nodiscard]] virtual TensorMap state_dict() const = 0;
  /// Copies all of that in. All but `LBFGS` also take the state of PyTorch's optimiser of the same
  /// name, as `load_tensors` gives it. Throws StateError.
  virtual void load_state_dict(const TensorMap& state) = 0;

 private:
  virtual Tensor step_with(const Closure& closure);
};

/// `SGD`, `Adam`, `AdamW` or `RMSprop`.
template <class Options>
class BasicOptimizer final : public Optimizer {
 public:
  /// These make group 0. Throws ValueError if there are none, or if one is no leaf or comes twice.
  explicit BasicOptimizer(const std::vector<Tensor>& parameters, const Options& options = {});
  void add_group(const std::vector<Tensor>& parameters, const Options& options = {});

  [[nodiscard]] const Options& options(size_t group) const;
  void set_options(size_t group, const Options& options);

  using Optimizer::step;
  void step() override;
  void zero_grad() override;
  [[nodiscard]] size_t group_count() const override;
  [[nodiscard]] double lr(size_t group) const override { return options(group).lr; }
  void set_lr(size_t group, double lr) override;
  void set_momentum(size_t group, double momentum) override;
  [[nodiscard]] TensorMap state_dict() const override;
  void load_state_dict(const TensorMap& state) override;

 private:
  struct State;

  static void take_step(const std::shared_ptr<State>& state);
  /// Throws in a trace, unless that made the optimiser.
  void refuse_in_trace(std::string_view what) const;
  [[nodiscard]] int64_t group_size(size_t group) const;

  /// Shared with the graphs that were traced from `step`.
  std::shared_ptr<State> state_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  /// Needs momentum, and no dampening.
  bool nesterov = false;
  bool maximize = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Adds this multiple of a parameter to its gradient.
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Each step shrinks a parameter by the fraction `lr * weight_decay`.
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

struct RMSpropOptions {
  double lr = 1e-2;
  /// The share of the running averages that each step keeps.
  double alpha = 0.99;
  double eps = 1e-8;
  /// Adds this multiple of a parameter to its gradient.
  double weight_decay = 0;
  double momentum = 0;
  /// Whether it divides by the gradient's deviation rather than by its root mean square.
  bool centered = false;
  bool maximize = false;
};

using SGD = BasicOptimizer<SGDOptions>;
using Adam = BasicOptimizer<AdamOptions>;
using AdamW = BasicOptimizer<AdamWOptions>;
using RMSprop = BasicOptimizer<RMSpropOptions>;

}  // namespace strata::nn

#pragma GCC visibility pop
