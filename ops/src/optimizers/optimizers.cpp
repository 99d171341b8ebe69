#include <strata/kernels/batching.h>
#include <strata/ops/detail/optimizer_steps.h>
#include <strata/ops/optimizer_rules.h>

#include "builtin.h"
#include "families/in_place.h"
#include "support/checks.h"

namespace strata {
namespace {

using MaybeSpec = std::optional<TensorSpec>;

void check_parameter(const TensorSpec& self, const TensorSpec& grad) {
  if (is_complex(self.dtype)) {
    throw TypeError("argument 'self' is {}, but must be real; pass view_as_real() of each tensor",
                    self.dtype);
  }
  require_floating(self.dtype, "self");
  check_writable(self, "self");
  require_shape({"grad", grad}, self.shape);
  require_same_dtype({"self", self}, {"grad", grad});
}

void check_buffer(NamedSpec buffer, const TensorSpec& self) {
  require_shape(buffer, self.shape);
  check_writable(buffer.spec, buffer.name);
  if (buffer.spec.dtype != accumulation_dtype(self.dtype)) {
    require_same_dtype({"self", self}, buffer);
  }
}

/// The batch becomes a leading dimension. vmap has seen to it that all that is written has one.
BatchResult batch_of_parameters(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) {
      args[i] = batch_first(call, i);
    }
  }
  return {call.op.call(args)};
}

}  // namespace

void check_sgd(const TensorSpec& self, const TensorSpec& grad, const MaybeSpec& momentum_buffer) {
  check_parameter(self, grad);
  if (momentum_buffer) {
    check_buffer({"momentum_buffer", *momentum_buffer}, self);
  }
}

void check_adam(const TensorSpec& self, const TensorSpec& grad, const TensorSpec& exp_avg,
                const TensorSpec& exp_avg_sq, const MaybeSpec& max_exp_avg_sq, int64_t step) {
  check_parameter(self, grad);
  check_buffer({"exp_avg", exp_avg}, self);
  check_buffer({"exp_avg_sq", exp_avg_sq}, self);
  if (max_exp_avg_sq) {
    check_buffer({"max_exp_avg_sq", *max_exp_avg_sq}, self);
  }
  if (step < 1) {
    throw ValueError("argument 'step' is {}, but steps count from 1", step);
  }
}

void check_rmsprop(const TensorSpec& self, const TensorSpec& grad, const TensorSpec& square_avg,
                   const MaybeSpec& momentum_buffer, const MaybeSpec& grad_avg) {
  check_sgd(self, grad, momentum_buffer);
  check_buffer({"square_avg", square_avg}, self);
  if (grad_avg) {
    check_buffer({"grad_avg", *grad_avg}, self);
  }
}

void detail::sgd_step_(const Tensor& self, const Tensor& grad, const Tensor& momentum_buffer,
                       const SgdStep& step) {
  call<"strata::sgd_step_", void>(self, grad, momentum_buffer, step.lr, step.momentum,
                                  step.dampening, step.weight_decay, step.nesterov, step.maximize);
}

void detail::adam_step_(const Tensor& self, const Tensor& grad, const Tensor& exp_avg,
                        const Tensor& exp_avg_sq, const Tensor& max_exp_avg_sq,
                        const AdamStep& step) {
  call<"strata::adam_step_", void>(self, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, step.number,
                                   step.lr, step.beta1, step.beta2, step.eps, step.weight_decay,
                                   step.decoupled, step.maximize);
}

void detail::rmsprop_step_(const Tensor& self, const Tensor& grad, const Tensor& square_avg,
                           const Tensor& momentum_buffer, const Tensor& grad_avg,
                           const RmspropStep& step) {
  call<"strata::rmsprop_step_", void>(self, grad, square_avg, momentum_buffer, grad_avg, step.lr,
                                      step.alpha, step.eps, step.weight_decay, step.momentum,
                                      step.maximize);
}

void define_optimizer_ops(Builtins& libs) {
  libs.strata
      .define(
          "sgd_step_(Tensor(a!) self, Tensor grad, Tensor(b!)? momentum_buffer, float lr, float "
          "momentum, float dampening, float weight_decay, bool nesterov, bool maximize) -> ()")
      .shape(check_sgd)
      .batch(batch_of_parameters);
  libs.strata
      .define(
          "adam_step_(Tensor(a!) self, Tensor grad, Tensor(b!) exp_avg, Tensor(c!) exp_avg_sq, "
          "Tensor(d!)? max_exp_avg_sq, int step, float lr, float beta1, float beta2, float eps, "
          "float weight_decay, bool decoupled, bool maximize) -> ()")
      .shape(check_adam)
      .batch(batch_of_parameters);
  libs.strata
      .define(
          "rmsprop_step_(Tensor(a!) self, Tensor grad, Tensor(b!) square_avg, Tensor(c!)? "
          "momentum_buffer, Tensor(d!)? grad_avg, float lr, float alpha, float eps, float "
          "weight_decay, float momentum, bool maximize) -> ()")
      .shape(check_rmsprop)
      .batch(batch_of_parameters);
}

}  // namespace strata
