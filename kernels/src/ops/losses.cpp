#include <strata/kernels/losses.h>

#include "builtin.h"

namespace strata {

Tensor nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight, Reduction reduction,
                SymInt ignore_index) {
  return call<"aten::nll_loss">(self, target, weight, static_cast<int64_t>(reduction),
                                ignore_index);
}
Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const Tensor& weight,
                          Reduction reduction, SymInt ignore_index, double label_smoothing) {
  return call<"aten::cross_entropy_loss">(self, target, weight, static_cast<int64_t>(reduction),
                                          ignore_index, label_smoothing);
}
Tensor mse_loss(const Tensor& self, const Tensor& target, Reduction reduction) {
  return call<"aten::mse_loss">(self, target, static_cast<int64_t>(reduction));
}

}  // namespace strata
