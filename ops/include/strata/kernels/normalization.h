#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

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

/// `(input - mean) / sqrt(variance + eps) * weight + bias`, with the mean and the variance taken
/// over the last dimensions, whose sizes `normalized_shape` repeats. `weight` and `bias` have that
/// shape or are undefined, and have the dtype of `input`, or float32 if that is a half type.
[[nodiscard]] Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                                const Tensor& weight = {}, const Tensor& bias = {},
                                double eps = 1e-5);

/// The same for an input of shape [batch, channels, ...], with statistics for each of `num_groups`
/// equal groups of an example's channels. `weight` and `bias` have one element for each channel.
[[nodiscard]] Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight = {},
                                const Tensor& bias = {}, double eps = 1e-5);

/// `input / sqrt(mean(input * input) + eps) * weight`, over the last dimensions as in `layer_norm`.
/// `eps` defaults to the machine epsilon of float32, or of float64 for that dtype.
[[nodiscard]] Tensor rms_norm(const Tensor& input, const Shape& normalized_shape,
                              const Tensor& weight = {}, std::optional<double> eps = std::nullopt);

/// `batch_norm` with statistics for each channel of each example. With `use_input_stats`, the
/// running ones, if there are any, move toward the mean of those over the batch.
[[nodiscard]] Tensor instance_norm(const Tensor& input, const Tensor& weight = {},
                                   const Tensor& bias = {}, const Tensor& running_mean = {},
                                   const Tensor& running_var = {}, bool use_input_stats = true,
                                   double momentum = 0.1, double eps = 1e-5);

}  // namespace strata

#pragma GCC visibility pop
