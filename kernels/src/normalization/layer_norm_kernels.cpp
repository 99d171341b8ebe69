#include "normalization/standardize.h"
#include "register.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// An operand as the loops take it. They exist for float32 and float64 only.
Tensor standardize_operand(const Tensor& x) {
  return x.defined() && is_half_precision(x.dtype()) ? staged_contiguous<float>(x) : x;
}

void standardize_cpu(const Tensor& input, const Tensor& weight, const Tensor& bias, bool centres,
                     double eps, Tensor& out, Tensor& mean, Tensor& rstd) {
  if (!is_half_precision(input.dtype())) {
    standardize(input, weight, bias, centres, eps, out, mean, rstd);
    return;
  }
  fill_staged<float>(out, [&](const Tensor& stage) {
    standardize(standardize_operand(input), standardize_operand(weight), standardize_operand(bias),
                centres, eps, stage, mean, rstd);
  });
}

void standardize_backward_cpu(const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd,
                              const Tensor& input, const Tensor& mean, const Tensor& rstd,
                              const Tensor& weight, bool centres, Tensor& of_input,
                              Tensor& of_weight, Tensor& of_bias) {
  if (!is_half_precision(input.dtype())) {
    standardize_backward(grad, grad_mean, grad_rstd, input, mean, rstd, weight, centres, of_input,
                         of_weight, of_bias);
    return;
  }
  fill_staged<float>(of_input, [&](const Tensor& stage) {
    standardize_backward(standardize_operand(grad), grad_mean, grad_rstd,
                         standardize_operand(input), mean, rstd, standardize_operand(weight),
                         centres, stage, of_weight, of_bias);
  });
}

}  // namespace

void register_layer_norm_kernels(Library& lib) {
  lib.extend("strata::standardize").kernel(Key::cpu, standardize_cpu);
  lib.extend("strata::standardize_backward").kernel(Key::cpu, standardize_backward_cpu);
}

}  // namespace strata::cpu
