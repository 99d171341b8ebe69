#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/promotion.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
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

/// The norm of each gradient, in `dtype` at least, as a float64 vector on the host. They are
/// gathered on a device first, so that the host waits for it once.
Tensor norms_on_host(const std::vector<Tensor>& grads, double order, DType dtype) {
  std::vector<Tensor> norms;
  for (const Tensor& grad : grads) {
    if (grad.defined()) {
      const Tensor norm =
          linalg_vector_norm(grad, order, {}, false, promote_types(grad.dtype(), dtype));
      norms.push_back(norms.empty() ? norm : norm.to(norms[0].device()));
    }
  }
  return to(stack(norms), Device(), DType::float64);
}

[[noreturn]] void throw_nonfinite(const std::vector<Tensor>& grads, const Tensor& defined_norms) {
  std::vector<double> norms(grads.size());
  for (size_t i = 0, next = 0; i < grads.size(); ++i) {
    norms[i] = grads[i].defined() ? defined_norms[next++].item<double>() : 0;
  }
  const auto worst = std::ranges::max_element(
      norms, {}, [](double norm) { return std::isnan(norm) ? INFINITY : norm; });
  throw ValueError(
      "clip_grad_norm_: the gradient of parameter {} has norm {}, so nothing was clipped; to skip "
      "such steps, turn off 'error_if_nonfinite' and test the result",
      worst - norms.begin(), *worst);
}

double clip_together(const std::vector<Tensor>& grads, double max_norm,
                     const ClipOptions& options) {
  Tensor norms;
  double total = 0;
  // The norm of an exploding gradient overflows float32 before its elements do.
  for (const DType dtype : {DType::float32, DType::float64}) {
    norms = norms_on_host(grads, options.norm_type, dtype);
    total = linalg_vector_norm(norms, options.norm_type).item<double>();
    if (std::isfinite(total)) {
      break;
    }
  }
  if (!std::isfinite(total)) {
    if (options.error_if_nonfinite) {
      throw_nonfinite(grads, norms);
    }
    return total;
  }
  const double factor = max_norm / (total + 1e-6);
  for (const Tensor& grad : grads) {
    if (grad.defined() && factor < 1) {
      grad.mul_(factor);
    }
  }
  return total;
}

/// Clipping goes by the data, so a trace holds it as one call that each run makes on the host.
SymFloat clip_or_record(const std::vector<Tensor>& grads, double max_norm,
                        const ClipOptions& options) {
  using detail::EffectRecorder;
  EffectRecorder* const recorder = EffectRecorder::for_effect("clips gradients by their norm");
  if (recorder == nullptr) {
    return clip_together(grads, max_norm, options);
  }
  if (current_mode(Key::functionalize) != nullptr) {
    EffectRecorder::refuse("clips gradients by their norm under a transform",
                           "trace the step without the transform");
  }
  std::vector<Tensor> written{zeros({}, DType::float64)};
  std::vector<bool> is_defined;
  for (const Tensor& grad : grads) {
    if (is_defined.emplace_back(grad.defined())) {
      written.push_back(grad);
    }
  }
  recorder->record_effect("clip_grad_norm_", written, true, [=](std::span<const Tensor> given) {
    const InferenceScope no_autograd;
    std::vector<Tensor> own(is_defined.size());
    for (size_t i = 0, next = 1; i < own.size(); ++i) {
      own[i] = is_defined[i] ? given[next++] : Tensor();
    }
    given[0].fill_(clip_or_record(own, max_norm, options));
  });
  return written[0].item();
}

}  // namespace

GradNorm clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm,
                         const ClipOptions& options) {
  const Checks checks{"clip_grad_norm_"};
  checks.require(max_norm >= 0, "max_norm", max_norm, "be at least 0");
  checks.require(options.norm_type > 0, "norm_type", options.norm_type, "be greater than 0");
  const InferenceScope no_autograd;
  const std::vector<Tensor> grads = gradients(parameters);
  if (std::ranges::none_of(grads, &Tensor::defined)) {
    return {};
  }
  return {clip_or_record(grads, max_norm, options)};
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  Checks{"clip_grad_value_"}.require(clip_value >= 0, "clip_value", clip_value, "be at least 0");
  const InferenceScope no_autograd;
  for (const Tensor& grad : gradients(parameters)) {
    if (grad.defined() && is_complex(grad.dtype())) {
      const Tensor phase = angle(grad);
      grad.copy_(where(abs(grad) > clip_value, polar(full_like(phase, clip_value), phase), grad));
    } else if (grad.defined()) {
      clamp_(grad, -clip_value, clip_value);
    }
  }
}

}  // namespace strata::nn
