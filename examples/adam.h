#pragma once

#include <strata/strata.h>

#include <cmath>
#include <vector>

/// The Adam optimiser, written with public operators.
class Adam {
 public:
  Adam(const std::vector<strata::Tensor>& parameters, double rate) : rate_(rate) {
    for (const strata::Tensor& parameter : parameters) {
      slots_.push_back({parameter, zeros_like(parameter), zeros_like(parameter)});
    }
  }

  void set_rate(double rate) { rate_ = rate; }

  void zero_grad() const {
    for (const Slot& slot : slots_) {
      slot.parameter.set_grad({});
    }
  }

  void step() {
    const strata::InferenceScope no_autograd;
    ++steps_;
    // Both averages start at zero, and these two factors undo that bias.
    const double square_scale = std::sqrt(1 - std::pow(square_decay, steps_));
    const double step_size = rate_ * square_scale / (1 - std::pow(mean_decay, steps_));
    for (const auto& [parameter, mean, mean_square] : slots_) {
      if (const strata::Tensor grad = parameter.grad(); grad.defined()) {
        lerp_(mean, grad, 1 - mean_decay);
        addcmul_(mean_square.mul_(square_decay), grad, grad, 1 - square_decay);
        addcdiv_(parameter, mean, sqrt(mean_square).add_(epsilon * square_scale), -step_size);
      }
    }
  }

 private:
  static constexpr double mean_decay = 0.9;
  static constexpr double square_decay = 0.999;
  static constexpr double epsilon = 1e-8;

  struct Slot {
    strata::Tensor parameter;
    strata::Tensor mean;
    strata::Tensor mean_square;
  };

  std::vector<Slot> slots_;
  double rate_;
  int steps_ = 0;
};
