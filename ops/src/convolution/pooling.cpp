#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/pooling.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <string>

#include "builtin.h"
#include "families/window.h"

// Pooling over two and three dimensions is primitive, and over one is the former with a height of
// 1. `Rank` counts the pooled dimensions.
namespace strata {
namespace {

using Pair = std::tuple<Tensor, Tensor>;

/// Of two operators' names, the one for `Rank` dimensions.
template <int64_t Rank, OpName Planar, OpName Spatial>
constexpr OpName for_rank = Rank == 2 ? Planar : Spatial;

/// Dense images with other spatial sizes than `self`, in its layout.
TensorSpec resized(const TensorSpec& self, const Shape& sizes) {
  const Shape shape = with_spatial_sizes(self.shape, sizes);
  return {shape, contiguous_strides(shape, suggest_memory_format(self, std::ssize(sizes))),
          self.dtype};
}

TensorSpec pooled(const TensorSpec& self, const SlidingWindow& window, bool ceil_mode) {
  require_real(self.dtype, "self");
  require_channels({"self", self}, window.rank());
  return resized(self, window.count_windows("self", self.shape, ceil_mode));
}

/// The result of a backward operator, whose forward one gave `result`.
TensorSpec gradient_of(const TensorSpec& self, int64_t rank, const TensorSpec& grad_output,
                       const TensorSpec& result) {
  require_shape({"grad_output", grad_output}, result.shape);
  require_same_dtype({"self", self}, {"grad_output", grad_output});
  return resized(self, spatial_sizes(self.shape, rank));
}

/// `self` with a height of 1 before its last dimension.
Tensor as_row(const Tensor& self) {
  require_images({"self", self.spec()}, 1);
  return unsqueeze(self, -2);
}

/// A list for one dimension, as one for a row. An empty stride stays empty.
Dims for_row(std::string_view name, const Dims& values, int64_t neutral) {
  if (values.size() > 1) {
    throw ValueError("argument '{}' is {}, but must have one value", name, values);
  }
  return values.empty() ? values : Dims{neutral, values[0]};
}

// Maxima.

template <int64_t Rank>
std::tuple<TensorSpec, TensorSpec> max_shape(const TensorSpec& self, const Dims& kernel_size,
                                             const Dims& stride, const Dims& padding,
                                             const Dims& dilation, bool ceil_mode) {
  if (self.dtype == DType::boolean) {
    throw TypeError("argument 'self' has dtype bool; convert it to a number dtype with to()");
  }
  const TensorSpec maxima =
      pooled(self, pooling_window(Rank, kernel_size, stride, padding, dilation), ceil_mode);
  return {maxima, {maxima.shape, maxima.strides, DType::int64}};
}

template <int64_t Rank>
TensorSpec max_backward_shape(const TensorSpec& grad_output, const TensorSpec& self,
                              const Dims& kernel_size, const Dims& stride, const Dims& padding,
                              const Dims& dilation, bool ceil_mode, const TensorSpec& indices) {
  require_floating(self.dtype, "self");
  const auto [maxima, positions] =
      max_shape<Rank>(self, kernel_size, stride, padding, dilation, ceil_mode);
  require_shape({"indices", indices}, positions.shape);
  if (indices.dtype != DType::int64) {
    throw TypeError("argument 'indices' is {}, but must be int64", indices.dtype);
  }
  return gradient_of(self, Rank, grad_output, maxima);
}

template <int64_t Rank>
Tensor max_vjp(std::span<const Tensor> grads, const ResultAt<1>& indices, const Tensor& self,
               const Dims& kernel_size, const Dims& stride, const Dims& padding,
               const Dims& dilation, bool ceil_mode) {
  return call<for_rank<Rank, "aten::max_pool2d_with_indices_backward",
                       "aten::max_pool3d_with_indices_backward">>(
      grads[0], self, kernel_size, stride, padding, dilation, ceil_mode, Tensor(indices));
}

template <int64_t Rank>
Tensor max_backward_vjp(const Tensor& grad, Unused /*grad_output*/, Unused /*self*/,
                        Unused /*kernel_size*/, Unused /*stride*/, Unused /*padding*/,
                        Unused /*dilation*/, Unused /*ceil_mode*/, const Tensor& indices) {
  const Tensor positions = flatten(indices, -Rank);
  const Tensor found = positions >= 0;
  return reshape(where(found, gather(flatten(grad, -Rank), -1, positions * found), 0),
                 indices.sym_sizes());
}

Pair max_row_composite(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                       const Dims& padding, const Dims& dilation, bool ceil_mode) {
  const auto [maxima, indices] = max_pool2d_with_indices(
      as_row(self), for_row("kernel_size", kernel_size, 1), for_row("stride", stride, 1),
      for_row("padding", padding, 0), for_row("dilation", dilation, 1), ceil_mode);
  return {squeeze(maxima, -2), squeeze(indices, -2)};
}

template <auto WithIndices>
Tensor maxima_only(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                   const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return std::get<0>(WithIndices(self, kernel_size, stride, padding, dilation, ceil_mode));
}

// Means.

template <int64_t Rank>
TensorSpec average_shape(const TensorSpec& self, const Dims& kernel_size, const Dims& stride,
                         const Dims& padding, bool ceil_mode, bool /*count_include_pad*/,
                         std::optional<int64_t> divisor_override) {
  if (self.dtype != DType::int64) {
    require_floating(self.dtype, "self");
  }
  if (divisor_override == 0) {
    throw ValueError("argument 'divisor_override' must not be 0");
  }
  return pooled(self, pooling_window(Rank, kernel_size, stride, padding), ceil_mode);
}

template <int64_t Rank>
TensorSpec average_backward_shape(const TensorSpec& grad_output, const TensorSpec& self,
                                  const Dims& kernel_size, const Dims& stride, const Dims& padding,
                                  bool ceil_mode, bool count_include_pad,
                                  std::optional<int64_t> divisor_override) {
  return gradient_of(self, Rank, grad_output,
                     average_shape<Rank>(self, kernel_size, stride, padding, ceil_mode,
                                         count_include_pad, divisor_override));
}

template <int64_t Rank>
Tensor average_vjp(const Tensor& grad, const Tensor& self, const Dims& kernel_size,
                   const Dims& stride, const Dims& padding, bool ceil_mode, bool count_include_pad,
                   std::optional<int64_t> divisor_override) {
  return call<for_rank<Rank, "aten::avg_pool2d_backward", "aten::avg_pool3d_backward">>(
      grad, self, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override);
}

template <int64_t Rank>
Tensor average_backward_vjp(const Tensor& grad, Unused /*grad_output*/, Unused /*self*/,
                            const Dims& kernel_size, const Dims& stride, const Dims& padding,
                            bool ceil_mode, bool count_include_pad,
                            std::optional<int64_t> divisor_override) {
  return call<for_rank<Rank, "aten::avg_pool2d", "aten::avg_pool3d">>(
      grad, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override);
}

Tensor average_row_composite(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                             const Dims& padding, bool ceil_mode, bool count_include_pad) {
  return squeeze(
      avg_pool2d(as_row(self), for_row("kernel_size", kernel_size, 1), for_row("stride", stride, 1),
                 for_row("padding", padding, 0), ceil_mode, count_include_pad),
      -2);
}

// Means over a given number of windows.

template <int64_t Rank>
TensorSpec adaptive_shape(const TensorSpec& self, const Shape& output_size) {
  require_images({"self", self}, Rank);
  require_floating(self.dtype, "self");
  return resized(self, per_dimension("output_size", output_size, Rank, 0));
}

template <int64_t Rank>
TensorSpec adaptive_backward_shape(const TensorSpec& grad_output, const TensorSpec& self) {
  require_images({"self", self}, Rank);
  require_rank({"grad_output", grad_output}, self.dim());
  return gradient_of(self, Rank, grad_output,
                     adaptive_shape<Rank>(self, spatial_sizes(grad_output.shape, Rank)));
}

template <int64_t Rank>
Tensor adaptive(const Tensor& self, const Shape& output_size) {
  return call<for_rank<Rank, "aten::_adaptive_avg_pool2d", "aten::_adaptive_avg_pool3d">>(
      self, output_size);
}

template <int64_t Rank>
Tensor adaptive_vjp(const Tensor& grad, const Tensor& self) {
  return call<
      for_rank<Rank, "aten::_adaptive_avg_pool2d_backward", "aten::_adaptive_avg_pool3d_backward">>(
      grad, self);
}

template <int64_t Rank>
Tensor adaptive_backward_vjp(const Tensor& grad, const TensorSpec& grad_output) {
  return adaptive<Rank>(grad, spatial_sizes(grad_output.shape, Rank));
}

template <int64_t Rank>
Tensor adaptive_composite(const Tensor& self, const Shape& output_size) {
  // ATen takes a batch of planes without channels, but not one of volumes. The primitive takes
  // both, since vmap makes such a batch of single volumes.
  if (Rank == 3 && self.dim() == 5) {
    require_channels({"self", self.spec()}, Rank);
  }
  const Shape sizes = spatial_sizes(adaptive_shape<Rank>(self.spec(), output_size).shape, Rank);
  if (is_known(numel(sizes) == 1)) {
    return mean(self, Rank == 2 ? Dims{-2, -1} : Dims{-3, -2, -1}, true);
  }
  return adaptive<Rank>(self, sizes);
}

Tensor adaptive_row_composite(const Tensor& self, const Dims& output_size) {
  return squeeze(adaptive_avg_pool2d(as_row(self), for_row("output_size", output_size, 1)), -2);
}

template <int64_t Rank>
void define_pools(Library& aten) {
  const auto define = [&](fmt::string_view schema) {
    return aten.define(fmt::format(fmt::runtime(schema), fmt::arg("n", Rank)));
  };
  const BatchRule as_samples = batch_as_samples(Rank + 2);
  define(
      "max_pool{n}d_with_indices(Tensor self, int[{n}] kernel_size, int[{n}] stride=[], int[{n}] "
      "padding=0, int[{n}] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)")
      .shape(max_shape<Rank>)
      .vjp(max_vjp<Rank>)
      .jvp(from_vjp)
      .batch(as_samples);
  define(
      "max_pool{n}d_with_indices_backward(Tensor grad_output, Tensor self, int[{n}] kernel_size, "
      "int[{n}] stride, int[{n}] padding, int[{n}] dilation, bool ceil_mode, Tensor indices) -> "
      "Tensor")
      .shape(max_backward_shape<Rank>)
      .tag(Tag::linear)
      .vjp(per_argument(max_backward_vjp<Rank>))
      .batch(as_samples);
  define(
      "max_pool{n}d(Tensor self, int[{n}] kernel_size, int[{n}] stride=[], int[{n}] padding=0, "
      "int[{n}] dilation=1, bool ceil_mode=False) -> Tensor")
      .composite(maxima_only<(Rank == 2 ? max_pool2d_with_indices : max_pool3d_with_indices)>);

  define(
      "avg_pool{n}d(Tensor self, int[{n}] kernel_size, int[{n}] stride=[], int[{n}] padding=0, "
      "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor")
      .shape(average_shape<Rank>)
      .tag(Tag::linear)
      .vjp(average_vjp<Rank>)
      .batch(as_samples);
  define(
      "avg_pool{n}d_backward(Tensor grad_output, Tensor self, int[{n}] kernel_size, int[{n}] "
      "stride, int[{n}] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> "
      "Tensor")
      .shape(average_backward_shape<Rank>)
      .tag(Tag::linear)
      .vjp(per_argument(average_backward_vjp<Rank>))
      .batch(as_samples);

  define("_adaptive_avg_pool{n}d(Tensor self, SymInt[{n}] output_size) -> Tensor")
      .shape(adaptive_shape<Rank>)
      .tag(Tag::linear)
      .vjp(adaptive_vjp<Rank>)
      .batch(as_samples);
  define("_adaptive_avg_pool{n}d_backward(Tensor grad_output, Tensor self) -> Tensor")
      .shape(adaptive_backward_shape<Rank>)
      .tag(Tag::linear)
      .vjp(per_argument(adaptive_backward_vjp<Rank>))
      .batch(as_samples);
  define("adaptive_avg_pool{n}d(Tensor self, SymInt[{n}] output_size) -> Tensor")
      .composite(adaptive_composite<Rank>);
}

}  // namespace

Tensor max_pool1d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call<"aten::max_pool1d">(self, kernel_size, stride, padding, dilation, ceil_mode);
}
Tensor max_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call<"aten::max_pool2d">(self, kernel_size, stride, padding, dilation, ceil_mode);
}
Tensor max_pool3d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call<"aten::max_pool3d">(self, kernel_size, stride, padding, dilation, ceil_mode);
}

Pair max_pool1d_with_indices(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                             const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call<"aten::max_pool1d_with_indices", Pair>(self, kernel_size, stride, padding, dilation,
                                                     ceil_mode);
}
Pair max_pool2d_with_indices(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                             const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call<"aten::max_pool2d_with_indices", Pair>(self, kernel_size, stride, padding, dilation,
                                                     ceil_mode);
}
Pair max_pool3d_with_indices(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                             const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call<"aten::max_pool3d_with_indices", Pair>(self, kernel_size, stride, padding, dilation,
                                                     ceil_mode);
}

Tensor avg_pool1d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad) {
  return call<"aten::avg_pool1d">(self, kernel_size, stride, padding, ceil_mode, count_include_pad);
}
Tensor avg_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return call<"aten::avg_pool2d">(self, kernel_size, stride, padding, ceil_mode, count_include_pad,
                                  divisor_override);
}
Tensor avg_pool3d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return call<"aten::avg_pool3d">(self, kernel_size, stride, padding, ceil_mode, count_include_pad,
                                  divisor_override);
}

Tensor adaptive_avg_pool1d(const Tensor& self, const Dims& output_size) {
  return call<"aten::adaptive_avg_pool1d">(self, output_size);
}
Tensor adaptive_avg_pool2d(const Tensor& self, const Shape& output_size) {
  return call<"aten::adaptive_avg_pool2d">(self, output_size);
}
Tensor adaptive_avg_pool3d(const Tensor& self, const Shape& output_size) {
  return call<"aten::adaptive_avg_pool3d">(self, output_size);
}

void define_pooling_ops(Builtins& libs) {
  Library& aten = libs.aten;
  define_pools<2>(aten);
  define_pools<3>(aten);
  aten.define(
          "max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] "
          "padding=[0], int[1] dilation=[1], bool ceil_mode=False) -> (Tensor, Tensor)")
      .composite(max_row_composite);
  aten.define(
          "max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], "
          "int[1] dilation=[1], bool ceil_mode=False) -> Tensor")
      .composite(maxima_only<max_row_composite>);
  aten.define(
          "avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], bool "
          "ceil_mode=False, bool count_include_pad=True) -> Tensor")
      .composite(average_row_composite);
  aten.define("adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor")
      .composite(adaptive_row_composite);
}

}  // namespace strata
