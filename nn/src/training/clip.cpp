#include <strata/autograd/grad_mode.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/nn/clip.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "arguments.h"

namespace strata::nn {
namespace {

/// One for each parameter. It is undefined if there is nothing to clip, or the second time round.
std::vector<Tensor> gradients(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> grads;
  std::unordered_set<const void*> seen;
  for (const Tensor& parameter : parameters) {
    const Tensor grad = parameter.grad();
    const bool counts =
        grad.defined() && grad.numel() > 0 && seen.insert(parameter.impl_or_null()).second;
    grads.push_back(counts ? grad : Tensor());
  }
  return grads;
}

double norm_of(const Tensor& grad, double order) {
  const auto in = [&](DType dtype) {
    return linalg_vector_norm(grad, order, {}, false, dtype).item<double>();
  };
  if (grad.dtype() != DType::float64) {
    // The norm of an exploding gradient overflows before its elements do.
    if (const double norm = in(DType::float32); !std::isinf(norm)) {
      return norm;
    }
  }
  return in(DType::float64);
}

}  // namespace

double clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm,
                       const ClipOptions& options) {
  const Checks checks{"clip_grad_norm_"};
  checks.require(max_norm >= 0, "max_norm", max_norm, "be at least 0");
  checks.require(options.norm_type > 0, "norm_type", options.norm_type, "be greater than 0");
  const InferenceScope no_autograd;
  const std::vector<Tensor> grads = gradients(parameters);
  std::vector<double> norms;
  norms.reserve(grads.size());
  for (const Tensor& grad : grads) {
    norms.push_back(grad.defined() ? norm_of(grad, options.norm_type) : 0);
  }
  const double total =
      norms.empty() ? 0 : norm_of(tensor(norms, DType::float64), options.norm_type);
  if (!std::isfinite(total)) {
    if (!options.error_if_nonfinite) {
      return total;
    }
    const auto worst = std::ranges::max_element(
        norms, {}, [](double norm) { return std::isnan(norm) ? INFINITY : norm; });
    throw ValueError(
        "clip_grad_norm_: the gradient of parameter {} has norm {}, so nothing was clipped; to "
        "skip "
        "such steps, turn off 'error_if_nonfinite' and test the result",
        worst - norms.begin(), *worst);
  }
  const double factor = max_norm / (total + 1e-6);
  for (const Tensor& grad : grads) {
    if (grad.defined() && factor < 1) {
      grad.mul_(factor);
    }
  }
  return total;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  Checks{"clip_grad_value_"}.require(clip_value >= 0, "clip_value", clip_value, "be at least 0");
  const InferenceScope no_autograd;
  for (const Tensor& grad : gradients(parameters)) {
    if (grad.defined()) {
      clamp_(grad, -clip_value, clip_value);
    }
  }
}

}  // namespace strata::nn
