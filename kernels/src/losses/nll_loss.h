#pragma once

#include <strata/kernels/losses.h>

#include <cstdint>

// The CPU kernels of `nll_loss`, for [classes] or [batch, classes]. The results are contiguous.
// Both throw IndexError for a target that is no class.
namespace strata::cpu {

struct ClassTargets {
  const Tensor& target;
  /// Undefined if every class weighs 1.
  const Tensor& weight;
  int64_t ignore_index;
};

void nll_loss(const Tensor& self, const ClassTargets& targets, Reduction reduction,
              const Tensor& output, const Tensor& total_weight);

void nll_loss_backward(const Tensor& grad_output, const ClassTargets& targets, Reduction reduction,
                       const Tensor& total_weight, const Tensor& out);

}  // namespace strata::cpu
