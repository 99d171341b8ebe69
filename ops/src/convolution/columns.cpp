#include <strata/kernels/convolution.h>

#include "builtin.h"
#include "families/window.h"

namespace strata {
namespace {

TensorSpec im2col_shape(const TensorSpec& self, const Dims& kernel_size, const Dims& dilation,
                        const Dims& padding, const Dims& stride) {
  require_channels({"self", self}, 2);
  const SlidingWindow window(2, kernel_size, stride, padding, dilation);
  Shape shape(self.shape.begin(), self.shape.end() - 2);
  shape.back() *= numel(window.kernel);
  shape.push_back(numel(window.count_windows("self", self.shape)));
  return {shape, self.dtype};
}

TensorSpec col2im_shape(const TensorSpec& self, const Shape& output_size, const Dims& kernel_size,
                        const Dims& dilation, const Dims& padding, const Dims& stride) {
  require_channels({"self", self}, 1);
  const SlidingWindow window(2, kernel_size, stride, padding, dilation);
  const Shape sizes = per_dimension("output_size", output_size, 2, 1);
  const SymInt elements = numel(window.kernel);
  const SymInt windows = numel(window.count_windows("output_size", sizes));
  Shape shape(self.shape.begin(), self.shape.end() - 1);
  if (!expect(shape.back() % elements == 0) || !expect(self.shape.back() == windows)) {
    throw ShapeError(
        "argument 'self' has shape {}, but its last sizes must be a multiple of {}, the elements "
        "of a window, and {}, the windows that fit in {}",
        self.shape, elements, windows, sizes);
  }
  shape.back() = shape.back() / elements;
  shape.push_back(sizes[0]);
  shape.push_back(sizes[1]);
  return {shape, self.dtype};
}

Tensor im2col_vjp(const Tensor& grad, const TensorSpec& self, const Dims& kernel_size,
                  const Dims& dilation, const Dims& padding, const Dims& stride) {
  return col2im(grad, spatial_sizes(self.shape, 2), kernel_size, dilation, padding, stride);
}

Tensor col2im_vjp(const Tensor& grad, Unused /*self*/, Unused /*output_size*/,
                  const Dims& kernel_size, const Dims& dilation, const Dims& padding,
                  const Dims& stride) {
  return im2col(grad, kernel_size, dilation, padding, stride);
}

}  // namespace

Tensor im2col(const Tensor& self, const Dims& kernel_size, const Dims& dilation,
              const Dims& padding, const Dims& stride) {
  return call<"aten::im2col">(self, kernel_size, dilation, padding, stride);
}

Tensor col2im(const Tensor& self, const Shape& output_size, const Dims& kernel_size,
              const Dims& dilation, const Dims& padding, const Dims& stride) {
  return call<"aten::col2im">(self, output_size, kernel_size, dilation, padding, stride);
}

void define_column_ops(Builtins& libs) {
  libs.aten
      .define(
          "im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) "
          "-> Tensor")
      .shape(im2col_shape)
      .tag(Tag::linear)
      .vjp(im2col_vjp)
      .batch(batch_as_samples(4));
  libs.aten
      .define(
          "col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] "
          "padding, int[2] stride) -> Tensor")
      .shape(col2im_shape)
      .tag(Tag::linear)
      .vjp(col2im_vjp)
      .batch(batch_as_samples(3));
}

}  // namespace strata
