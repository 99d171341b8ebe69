#pragma once

#include <strata/autograd/grad_mode.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/nn/any_module.h>

#include <string>

#include "support.h"

// Inputs that PyTorch can make too, so that a test can hold a number that it gave.
namespace strata::nn {

inline Tensor wave(const Shape& shape, double phase = 0) {
  return sin((arange(numel(shape), DType::float64) * 0.7) + phase).view(shape);
}

/// One number that depends on each element and on its place.
inline double digest(const Tensor& x) {
  return (x * wave(x.sym_sizes(), 0.5)).sum().item<double>();
}

inline auto HasDigest(double expected) {
  return ::testing::ResultOf(digest, ::testing::DoubleNear(expected, 1e-6));
}

/// Gives the parameters, in the order of their names, waves of phase 1, 2 and so on.
inline void fill_with_waves(AnyModule& module) {
  module.to(DType::float64);
  const NoGradScope no_grad;
  double phase = 0;
  for (const auto& [name, parameter] : module.named_parameters()) {
    parameter.copy_(wave(parameter.sym_sizes(), ++phase));
  }
}

/// "bias[2] weight[2, 3]"
inline std::string layout(const AnyModule& module) {
  std::string text;
  for (const auto& [name, tensor] : module.state_dict()) {
    text += fmt::format("{}{}{}", text.empty() ? "" : " ", name, tensor.sym_sizes());
  }
  return text;
}

}  // namespace strata::nn
