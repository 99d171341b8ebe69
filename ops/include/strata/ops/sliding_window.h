#pragma once

#include <strata/core/tensor_spec.h>

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)

// The arguments of convolution and pooling as their shape rules read them, for the kernels of any
// backend. `rank` counts the spatial dimensions, which are the last ones.
namespace strata {

/// The last `rank` sizes of `shape`, which must have as many.
[[nodiscard]] Shape spatial_sizes(const Shape& shape, int64_t rank);

/// A window's size and how it moves, each with one value for each spatial dimension.
///
///     SlidingWindow(2, {3}, {2}, {1}, {1}).count_windows("self", {8, 3, 32, 32})  // [16, 16]
struct SlidingWindow {
  /// One value may stand for all dimensions. Throws ValueError for any other length, or for a value
  /// that is too small.
  SlidingWindow(int64_t rank, const Shape& kernel_size, const Shape& strides, const Shape& paddings,
                const Shape& dilations);

  [[nodiscard]] int64_t rank() const { return std::ssize(kernel); }

  /// The length from a window's first element to its last, along spatial dimension `d`.
  [[nodiscard]] SymInt reach(int64_t d) const { return (dilation[d] * (kernel[d] - 1)) + 1; }

  /// How many windows fit along each spatial dimension of `shape`, which is that of the argument
  /// `name`. Throws ShapeError if none does.
  [[nodiscard]] Shape count_windows(std::string_view name, const Shape& shape,
                                    bool ceil_mode = false) const;

  /// The least spatial sizes in which as many windows fit as the last sizes of `counts` say.
  [[nodiscard]] Shape covered_sizes(const Shape& counts) const;

  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
};

/// The window of a convolution by `weight`. Throws ShapeError unless that has one, two or three
/// spatial dimensions, none empty.
[[nodiscard]] SlidingWindow convolution_window(const TensorSpec& weight, const Shape& stride,
                                               const Shape& padding, const Shape& dilation);

/// The window of a pooling. An empty `stride` means `kernel_size`. Throws ValueError for a padding
/// of more than half the window.
[[nodiscard]] SlidingWindow pooling_window(int64_t rank, const Dims& kernel_size,
                                           const Dims& stride, const Dims& padding,
                                           const Dims& dilation = {1});

/// The format of the results that are made from `x`. It is channels-last if `x` is a batch of
/// images with two or three spatial dimensions, and each position's channels are adjacent. Where
/// both formats fit, it is contiguous, so that the stride of a dimension of size 1 never matters.
[[nodiscard]] MemoryFormat suggest_memory_format(const TensorSpec& x, int64_t rank);

/// The same for the two operands of a convolution: channels-last if either is.
[[nodiscard]] MemoryFormat suggest_memory_format(const TensorSpec& a, const TensorSpec& b);

}  // namespace strata

#pragma GCC visibility pop
