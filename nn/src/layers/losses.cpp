#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/nn/losses.h>

#include "arguments.h"

namespace strata::nn {
namespace {

Tensor reduced(const Tensor& losses, Reduction reduction) {
  return reduction == Reduction::none  ? losses
         : reduction == Reduction::sum ? sum(losses)
                                       : mean(losses);
}

/// `log(x)`, but `at_zero` where that is infinite, and with no gradient there.
Tensor log_or(const Tensor& x, double at_zero) {
  const Tensor is_zero = x == 0;
  return where(is_zero, at_zero, log(where(is_zero, 1, x)));
}

}  // namespace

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
  return smooth_l1_loss(input, target, options_.reduction, options_.delta) * options_.delta;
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
  if (!expect_equal(input.sym_sizes(), target.sym_sizes())) {
    throw ShapeError("BCELoss: argument 'target' has shape {}, but 'input' has shape {}",
                     target.sym_sizes(), input.sym_sizes());
  }
  if (weight.defined() && !broadcasts_to(weight.sym_sizes(), input.sym_sizes())) {
    throw ShapeError("BCELoss: the weight has shape {}, which does not broadcast to the input's {}",
                     weight.sym_sizes(), input.sym_sizes());
  }
  if (input.has_data()) {
    const Tensor is_valid = all((input >= 0) & (input <= 1));
    if (is_valid.has_data() && !is_valid.item<bool>()) {
      throw ValueError(
          "BCELoss: argument 'input' has elements outside [0, 1]; for scores, use "
          "BCEWithLogitsLoss");
    }
  }
  const auto surprise = [](const Tensor& p) { return -clamp_min(log_or(p, -100), -100); };
  const Tensor losses = (target * surprise(input)) + ((1 - target) * surprise(1 - input));
  return reduced(weight.defined() ? losses * weight : losses, reduction_);
}

BCEWithLogitsLoss::BCEWithLogitsLoss(const BCEWithLogitsLossOptions& options)
    : weight(add_buffer("weight", options.weight)),
      pos_weight(add_buffer("pos_weight", options.pos_weight)),
      reduction_(options.reduction) {}

Tensor BCEWithLogitsLoss::forward(const Tensor& input, const Tensor& target) const {
  return binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction_);
}

Tensor KLDivLoss::forward(const Tensor& input, const Tensor& target) const {
  const Tensor losses =
      options_.log_target ? exp(target) * (target - input) : target * (log_or(target, 0) - input);
  if (options_.reduction == KLReduction::batchmean) {
    return input.dim() == 0 ? sum(losses) : sum(losses) / input.sym_size(0);
  }
  return reduced(losses, static_cast<Reduction>(options_.reduction));
}

}  // namespace strata::nn
