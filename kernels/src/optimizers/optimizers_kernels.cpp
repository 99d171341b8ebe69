
#include <strata/ops/optimizer_rules.h>

#include <optional>

#include "optimizers/optimizer_steps.h"
#include "register.h"

namespace strata::cpu {
namespace {

std::optional<TensorSpec> spec_if_defined(const Tensor& x) {
  return x.defined() ? std::optional(x.spec()) : std::nullopt;
}

void sgd_cpu(const Tensor& self, const Tensor& grad, const Tensor& momentum_buffer, double lr,
             double momentum, double dampening, double weight_decay, bool nesterov, bool maximize) {
  check_sgd(self.spec(), grad.spec(), spec_if_defined(momentum_buffer));
  take_step({self, grad, momentum_buffer},
            detail::SgdStep{lr, momentum, dampening, weight_decay, nesterov, maximize});
}

void adam_cpu(const Tensor& self, const Tensor& grad, const Tensor& exp_avg,
              const Tensor& exp_avg_sq, const Tensor& max_exp_avg_sq, int64_t step, double lr,
              double beta1, double beta2, double eps, double weight_decay, bool decoupled,
              bool maximize) {
  check_adam(self.spec(), grad.spec(), exp_avg.spec(), exp_avg_sq.spec(),
             spec_if_defined(max_exp_avg_sq), step);
  take_step({self, grad, exp_avg, exp_avg_sq, max_exp_avg_sq},
            detail::AdamStep{step, lr, beta1, beta2, eps, weight_decay, decoupled, maximize});
}

void rmsprop_cpu(const Tensor& self, const Tensor& grad, const Tensor& square_avg,
                 const Tensor& momentum_buffer, const Tensor& grad_avg, double lr, double alpha,
                 double eps, double weight_decay, double momentum, bool maximize) {
  check_rmsprop(self.spec(), grad.spec(), square_avg.spec(), spec_if_defined(momentum_buffer),
                spec_if_defined(grad_avg));
  take_step({self, grad, square_avg, momentum_buffer, grad_avg},
            detail::RmspropStep{lr, alpha, eps, weight_decay, momentum, maximize});
}

}  // namespace

void register_optimizer_kernels(Library& lib) {
  lib.extend("strata::sgd_step_").kernel(Key::cpu, sgd_cpu);
  lib.extend("strata::adam_step_").kernel(Key::cpu, adam_cpu);
  lib.extend("strata::rmsprop_step_").kernel(Key::cpu, rmsprop_cpu);
}

}  // namespace strata::cpu
