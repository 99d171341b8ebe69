#include "losses/nll_loss.h"
#include "register.h"

namespace strata::cpu {
namespace {

void nll_forward_cpu(const Tensor& self, const Tensor& target, const Tensor& weight,
                     int64_t reduction, SymInt ignore_index, Tensor& output, Tensor& total_weight) {
  nll_loss(self, ClassTargets{target, weight, ignore_index.guard()},
           static_cast<Reduction>(reduction), output, total_weight);
}

void nll_backward_cpu(const Tensor& grad_output, const Tensor& /*self*/, const Tensor& target,
                      const Tensor& weight, int64_t reduction, SymInt ignore_index,
                      const Tensor& total_weight, Tensor& out) {
  nll_loss_backward(grad_output, {target, weight, ignore_index.guard()},
                    static_cast<Reduction>(reduction), total_weight, out);
}

}  // namespace

void register_loss_kernels(Library& lib) {
  lib.extend("nll_loss_forward").kernel(Key::cpu, nll_forward_cpu);
  lib.extend("nll_loss_backward").kernel(Key::cpu, nll_backward_cpu);
}

}  // namespace strata::cpu
