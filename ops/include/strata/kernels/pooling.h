#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

// Pooling over the last one, two or three dimensions of [batch, channels, ...] or [channels, ...].
// A channels-last input gives a channels-last result.
//
// A list such as `kernel_size` has a value for each pooled dimension, or one for them all. An empty
// `stride` is the kernel's size, and `padding` is at most half of that. With `ceil_mode`, a last
// window that overhangs the end is kept, unless it would start in the padding.
//
//     max_pool2d(images, {2})  // Halves the height and the width.
namespace strata {

// The greatest element of each window, or NaN if it holds one. The dtype may be any but bool.
[[nodiscard]] Tensor max_pool1d(const Tensor& self, const Dims& kernel_size,
                                const Dims& stride = {}, const Dims& padding = {0},
                                const Dims& dilation = {1}, bool ceil_mode = false);
[[nodiscard]] Tensor max_pool2d(const Tensor& self, const Dims& kernel_size,
                                const Dims& stride = {}, const Dims& padding = {0},
                                const Dims& dilation = {1}, bool ceil_mode = false);
[[nodiscard]] Tensor max_pool3d(const Tensor& self, const Dims& kernel_size,
                                const Dims& stride = {}, const Dims& padding = {0},
                                const Dims& dilation = {1}, bool ceil_mode = false);

// Also where each maximum lies, as a row-major position among the pooled dimensions. Of equal
// elements the first is taken, and it alone gets the gradient.
[[nodiscard]] std::tuple<Tensor, Tensor> max_pool1d_with_indices(
    const Tensor& self, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
    const Dims& dilation = {1}, bool ceil_mode = false);
[[nodiscard]] std::tuple<Tensor, Tensor> max_pool2d_with_indices(
    const Tensor& self, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
    const Dims& dilation = {1}, bool ceil_mode = false);
[[nodiscard]] std::tuple<Tensor, Tensor> max_pool3d_with_indices(
    const Tensor& self, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
    const Dims& dilation = {1}, bool ceil_mode = false);

// The mean of each window. The padding counts as zeros, or without `count_include_pad` not at all.
// The dtype is a floating one or int64, whose means are truncated.
[[nodiscard]] Tensor avg_pool1d(const Tensor& self, const Dims& kernel_size,
                                const Dims& stride = {}, const Dims& padding = {0},
                                bool ceil_mode = false, bool count_include_pad = true);
[[nodiscard]] Tensor avg_pool2d(const Tensor& self, const Dims& kernel_size,
                                const Dims& stride = {}, const Dims& padding = {0},
                                bool ceil_mode = false, bool count_include_pad = true,
                                std::optional<int64_t> divisor_override = std::nullopt);
[[nodiscard]] Tensor avg_pool3d(const Tensor& self, const Dims& kernel_size,
                                const Dims& stride = {}, const Dims& padding = {0},
                                bool ceil_mode = false, bool count_include_pad = true,
                                std::optional<int64_t> divisor_override = std::nullopt);

// The means of as many windows as `output_size` asks for, spread evenly over a floating input.
[[nodiscard]] Tensor adaptive_avg_pool1d(const Tensor& self, const Dims& output_size);
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& self, const Shape& output_size);
[[nodiscard]] Tensor adaptive_avg_pool3d(const Tensor& self, const Shape& output_size);

// The greatest elements of the same windows, and where they lie, as for `max_pool1d_with_indices`.
[[nodiscard]] std::tuple<Tensor, Tensor> adaptive_max_pool1d(const Tensor& self,
                                                             const Dims& output_size);
[[nodiscard]] std::tuple<Tensor, Tensor> adaptive_max_pool2d(const Tensor& self,
                                                             const Dims& output_size);
[[nodiscard]] std::tuple<Tensor, Tensor> adaptive_max_pool3d(const Tensor& self,
                                                             const Dims& output_size);

// Zeros of `output_size`, with each element of `self` at its position in `indices`: the inverse of
// `max_pool2d_with_indices` and its kin.
[[nodiscard]] Tensor max_unpool2d(const Tensor& self, const Tensor& indices,
                                  const Shape& output_size);
[[nodiscard]] Tensor max_unpool3d(const Tensor& self, const Tensor& indices,
                                  const Shape& output_size, const Dims& stride,
                                  const Dims& padding);

}  // namespace strata

#pragma GCC visibility pop
