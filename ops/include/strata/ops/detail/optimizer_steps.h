#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

// The operators beneath <strata/nn/optimizers.h>. Each updates `self` and its buffers in one pass.
// All tensors have one shape and one real dtype, except that the buffers of a half type may be
// float32.
namespace strata::detail {

struct SgdStep {
  double lr;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
  bool maximize;
};

/// Without a `momentum_buffer`, there is no momentum.
void sgd_step_(const Tensor& self, const Tensor& grad, const Tensor& momentum_buffer,
               const SgdStep& step);

struct AdamStep {
  /// Counts from 1.
  int64_t number;
  double lr;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  /// Whether the decay shrinks `self` rather than adds to the gradient.
  bool decoupled;
  bool maximize;
};

/// With a `max_exp_avg_sq`, this is AMSGrad.
void adam_step_(const Tensor& self, const Tensor& grad, const Tensor& exp_avg,
                const Tensor& exp_avg_sq, const Tensor& max_exp_avg_sq, const AdamStep& step);

struct RmspropStep {
  double lr;
  double alpha;
  double eps;
  double weight_decay;
  double momentum;
  bool maximize;
};

/// Without a `momentum_buffer`, there is no momentum. With a `grad_avg`, the squares are centred.
void rmsprop_step_(const Tensor& self, const Tensor& grad, const Tensor& square_avg,
                   const Tensor& momentum_buffer, const Tensor& grad_avg, const RmspropStep& step);

}  // namespace strata::detail
