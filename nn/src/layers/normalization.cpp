#include <strata/kernels/factories.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/pointwise.h>
#include <strata/nn/normalization.h>

#include "layers/ranked.h"

namespace strata::nn {
namespace {

Shape checked_shape(const Checks& checks, const Sizes& shape) {
  checks.require(!shape.values.empty(), "normalized_shape", shape.values, "hold a size");
  return checks.sizes("normalized_shape", shape, shape.values.size(), 0);
}

}  // namespace

template <int Rank>
BatchNorm<Rank>::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : options_(options) {
  const Checks checks = ranked_checks("BatchNorm", Rank);
  const Shape shape{checks.size("num_features", num_features)};
  checks.non_negative("eps", options.eps);
  checks.fraction("momentum", options.momentum.value_or(0));
  if (options.affine) {
    weight = ones(shape).requires_grad_();
    bias = zeros(shape).requires_grad_();
  }
  if (options.track_running_stats) {
    running_mean = zeros(shape);
    running_var = ones(shape);
    num_batches_tracked = zeros({}, DType::int64);
  }
}

template <int Rank>
Tensor BatchNorm<Rank>::forward(const Tensor& input) const {
  if (input.dim() != Rank + 2 && (Rank != 1 || input.dim() != 2)) {
    throw ShapeError("BatchNorm{}d: argument 'input' has shape {}, but must have {}{} dimensions",
                     Rank, input.sym_sizes(), Rank == 1 ? "2 or " : "", Rank + 2);
  }
  const bool is_tracked = running_mean.defined();
  const bool updates = is_tracked && this->training_argument();
  if (!updates || options_.momentum) {
    Tensor output = batch_norm(input, weight, bias, running_mean, running_var,
                               updates || !is_tracked, options_.momentum.value_or(0), options_.eps);
    if (updates) {
      num_batches_tracked.add_(1);
    }
    return output;
  }
  // The share of this batch stays a tensor, since a trace cannot read the count.
  const Tensor mean = zeros_like(running_mean);
  const Tensor var = zeros_like(running_var);
  Tensor output = batch_norm(input, weight, bias, mean, var, true, 1, options_.eps);
  const Tensor share = reciprocal(num_batches_tracked.add_(1).to(DType::float64)).to(mean.dtype());
  lerp_(running_mean.detach(), mean, share);
  lerp_(running_var.detach(), var, share);
  return output;
}

template <int Rank>
std::string BatchNorm<Rank>::type_name() const {
  return ranked_type_name("BatchNorm", Rank);
}

template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;

LayerNorm::LayerNorm(const Sizes& normalized_shape, const LayerNormOptions& options)
    : shape_(checked_shape({"LayerNorm"}, normalized_shape)),
      eps_(Checks{"LayerNorm"}.non_negative("eps", options.eps)) {
  if (options.elementwise_affine) {
    weight = ones(shape_).requires_grad_();
    bias = options.bias ? zeros(shape_).requires_grad_() : Tensor();
  }
}

Tensor LayerNorm::forward(const Tensor& input) const {
  return layer_norm(input, shape_, weight, bias, eps_);
}

RMSNorm::RMSNorm(const Sizes& normalized_shape, const RMSNormOptions& options)
    : shape_(checked_shape({"RMSNorm"}, normalized_shape)), eps_(options.eps) {
  Checks{"RMSNorm"}.non_negative("eps", eps_.value_or(0));
  if (options.elementwise_affine) {
    weight = ones(shape_).requires_grad_();
  }
}

Tensor RMSNorm::forward(const Tensor& input) const { return rms_norm(input, shape_, weight, eps_); }

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : num_groups_(num_groups), eps_(options.eps) {
  const Checks checks{"GroupNorm"};
  checks.divides("num_groups", num_groups, "num_channels",
                 checks.size("num_channels", num_channels));
  checks.non_negative("eps", eps_);
  if (options.affine) {
    weight = ones({num_channels}).requires_grad_();
    bias = zeros({num_channels}).requires_grad_();
  }
}

Tensor GroupNorm::forward(const Tensor& input) const {
  return group_norm(input, num_groups_, weight, bias, eps_);
}

}  // namespace strata::nn
