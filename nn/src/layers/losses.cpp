#include <strata/core/promotion.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/nn/losses.h>

#include "arguments.h"

namespace strata::nn {

MSELoss::MSELoss(LossOptions options) : options_(options) {}
L1Loss::L1Loss(LossOptions options) : options_(options) {}
KLDivLoss::KLDivLoss(KLDivLossOptions options) : options_(options) {}

Tensor MSELoss::forward(const Tensor& input, const Tensor& target) const {
  return mse_loss(input, target, options_.reduction);
}

Tensor L1Loss::forward(const Tensor& input, const Tensor& target) const {
  return l1_loss(input, target, options_.reduction);
}

SmoothL1Loss::SmoothL1Loss(const SmoothL1LossOptions& options) : options_(options) {
  Checks{"SmoothL1Loss"}.non_negative("beta", options.beta);
}

Tensor SmoothL1Loss::forward(const Tensor& input, const Tensor& target) const {
  return smooth_l1_loss(input, target, options_.reduction, options_.beta);
}

HuberLoss::HuberLoss(const HuberLossOptions& options) : options_(options) {
  Checks{"HuberLoss"}.positive("delta", options.delta);
}

Tensor HuberLoss::forward(const Tensor& input, const Tensor& target) const {
  return huber_loss(input, target, options_.reduction, options_.delta);
}

CrossEntropyLoss::CrossEntropyLoss(const CrossEntropyLossOptions& options)
    : weight(add_buffer("weight", options.weight)),
      ignore_index_(options.ignore_index),
      reduction_(options.reduction),
      label_smoothing_(
          Checks{"CrossEntropyLoss"}.fraction("label_smoothing", options.label_smoothing)) {}

Tensor CrossEntropyLoss::forward(const Tensor& input, const Tensor& target) const {
  return cross_entropy_loss(input, target, weight, reduction_, ignore_index_, label_smoothing_);
}

NLLLoss::NLLLoss(const NLLLossOptions& options)
    : weight(add_buffer("weight", options.weight)),
      ignore_index_(options.ignore_index),
      reduction_(options.reduction) {}

Tensor NLLLoss::forward(const Tensor& input, const Tensor& target) const {
  return nll_loss(input, target, weight, reduction_, ignore_index_);
}

BCELoss::BCELoss(const BCELossOptions& options)
    : weight(add_buffer("weight", options.weight)), reduction_(options.reduction) {}

Tensor BCELoss::forward(const Tensor& input, const Tensor& target) const {
  // Unlike the operator, the module takes labels of another dtype, such as bool.
  const DType dtype = promote_types(input.dtype(), target.dtype());
  return binary_cross_entropy(input.to(dtype), target.to(dtype), weight, reduction_);
}

BCEWithLogitsLoss::BCEWithLogitsLoss(const BCEWithLogitsLossOptions& options)
    : weight(add_buffer("weight", options.weight)),
      pos_weight(add_buffer("pos_weight", options.pos_weight)),
      reduction_(options.reduction) {}

Tensor BCEWithLogitsLoss::forward(const Tensor& input, const Tensor& target) const {
  return binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction_);
}

Tensor KLDivLoss::forward(const Tensor& input, const Tensor& target) const {
  const Tensor wanted = is_inexact(target.dtype()) ? target : target.to(input.dtype());
  if (options_.reduction != KLReduction::batchmean) {
    return kl_div(input, wanted, static_cast<Reduction>(options_.reduction), options_.log_target);
  }
  // The sum need not fit a half type.
  const Tensor losses = kl_div(input, wanted, Reduction::none, options_.log_target);
  const Tensor total = sum(losses, promote_types(losses.dtype(), DType::float32));
  return (input.dim() == 0 ? total : total / input.sym_size(0)).to(losses.dtype());
}

}  // namespace strata::nn
