#pragma once

#include <strata/core/tensor.h>

// The loops of `strata::standardize` and its backward operator; see
// ops/src/normalization/layer_norm.cpp. The tensors are all float32 or all float64, and the results
// are contiguous.
namespace strata::cpu {

void standardize(const Tensor& input, const Tensor& weight, const Tensor& bias, bool centres,
                 double eps, const Tensor& out, const Tensor& mean, const Tensor& rstd);

void standardize_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd,
                          const Tensor& input, const Tensor& mean, const Tensor& rstd,
                          const Tensor& weight, bool centres, const Tensor& of_input,
                          const Tensor& of_weight, const Tensor& of_bias);

}  // namespace strata::cpu
