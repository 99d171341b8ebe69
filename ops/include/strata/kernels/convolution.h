#pragma once

#include <strata/core/tensor.h>

#include <array>
#include <cstdint>
#include <optional>
#include <tuple>

#pragma GCC visibility push(default)

// Convolutions, which as in PyTorch do not flip the kernel.
//
// `input` is [batch, channels, ...] and `weight` is [out_channels, channels / groups, ...], with
// one to three spatial dimensions. A transposed convolution's `weight` is [channels, out_channels /
// groups, ...]. `bias` is [out_channels], or undefined. They share one dtype, which may be any but
// bool. A list such as `stride` has a value for each spatial dimension, or one for them all.
//
// A result with two or three spatial dimensions is channels-last if `input` or `weight` is, and
// that is the faster layout. The last bits of a float result may vary with the number of threads.
//
//     conv2d(images, weight, bias, /*stride=*/{2}, /*padding=*/{1})
namespace strata {

enum class ConvPadding : uint8_t {
  /// None.
  valid,
  /// As much as keeps the input's sizes, with any odd element at the end. It needs a stride of 1.
  same,
};

// These also take an `input` without its batch dimension.

[[nodiscard]] Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                            const Shape& stride = {1}, const Shape& padding = {0},
                            const Shape& dilation = {1}, SymInt groups = 1);
[[nodiscard]] Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                            const Shape& stride = {1, 1}, const Shape& padding = {0, 0},
                            const Shape& dilation = {1, 1}, SymInt groups = 1);
[[nodiscard]] Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                            const Shape& stride = {1, 1, 1}, const Shape& padding = {0, 0, 0},
                            const Shape& dilation = {1, 1, 1}, SymInt groups = 1);

[[nodiscard]] Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Shape& stride, ConvPadding padding, const Shape& dilation = {1},
                            SymInt groups = 1);
[[nodiscard]] Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Shape& stride, ConvPadding padding,
                            const Shape& dilation = {1, 1}, SymInt groups = 1);
[[nodiscard]] Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Shape& stride, ConvPadding padding,
                            const Shape& dilation = {1, 1, 1}, SymInt groups = 1);

/// The adjoint of a convolution. `output_padding` lengthens the result at its end, and must be less
/// than the stride or the dilation.
[[nodiscard]] Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                                      const Tensor& bias = {}, const Shape& stride = {1},
                                      const Shape& padding = {0}, const Shape& output_padding = {0},
                                      SymInt groups = 1, const Shape& dilation = {1});
[[nodiscard]] Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                                      const Tensor& bias = {}, const Shape& stride = {1, 1},
                                      const Shape& padding = {0, 0},
                                      const Shape& output_padding = {0, 0}, SymInt groups = 1,
                                      const Shape& dilation = {1, 1});
[[nodiscard]] Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                                      const Tensor& bias = {}, const Shape& stride = {1, 1, 1},
                                      const Shape& padding = {0, 0, 0},
                                      const Shape& output_padding = {0, 0, 0}, SymInt groups = 1,
                                      const Shape& dilation = {1, 1, 1});

/// Any of the above, for an `input` that has its batch dimension.
[[nodiscard]] Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                 const Shape& stride, const Shape& padding, const Shape& dilation,
                                 bool transposed, const Shape& output_padding, SymInt groups);

/// The gradients of the input, the weight and the bias. Those that `output_mask` leaves out are
/// undefined.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> convolution_backward(
    const Tensor& grad_output, const Tensor& input, const Tensor& weight,
    const std::optional<Shape>& bias_sizes, const Shape& stride, const Shape& padding,
    const Shape& dilation, bool transposed, const Shape& output_padding, SymInt groups,
    std::array<bool, 3> output_mask);

/// Makes a column of each window: [batch, channels, height, width] gives [batch, channels * window
/// elements, windows]. The batch dimension may be left out. It is PyTorch's `nn.functional.unfold`.
[[nodiscard]] Tensor im2col(const Tensor& self, const Dims& kernel_size,
                            const Dims& dilation = {1, 1}, const Dims& padding = {0, 0},
                            const Dims& stride = {1, 1});

/// The adjoint of `im2col`, PyTorch's `nn.functional.fold`: where windows overlap, they are summed.
[[nodiscard]] Tensor col2im(const Tensor& self, const Shape& output_size, const Dims& kernel_size,
                            const Dims& dilation = {1, 1}, const Dims& padding = {0, 0},
                            const Dims& stride = {1, 1});

}  // namespace strata

#pragma GCC visibility pop
