#pragma once

#include <strata/core/tensor.h>

namespace strata {

/// `(input - mean) / sqrt(variance + eps) * weight + bias` for each channel, which is dimension 1.
/// The other tensors have one element for each channel, and the dtype of `input`, or float32 if
/// that is a half type. `weight` and `bias` may be undefined.
///
/// With `training`, the mean and variance are those of the batch. The running ones, unless both are
/// undefined, then move by the fraction `momentum` toward the mean and the unbiased variance, and
/// no gradient flows into them. Without `training`, the running ones are used and left alone.
[[nodiscard]] Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                const Tensor& running_mean, const Tensor& running_var,
                                bool training, double momentum = 0.1, double eps = 1e-5);

}  // namespace strata
