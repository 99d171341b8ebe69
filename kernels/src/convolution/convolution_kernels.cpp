#include "convolution/columns.h"
#include "convolution/convolution.h"
#include "register.h"

namespace strata::cpu {
namespace {

void convolution_cpu(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const Shape& stride, const Shape& padding, const Shape& dilation,
                     bool transposed, const Shape& /*output_padding*/, SymInt groups, Tensor& out) {
  const Tensor& image = transposed ? out : input;
  const Tensor& features = transposed ? input : out;
  convolve({.result = transposed ? Convolution::Part::image : Convolution::Part::features,
            .tensors = {image, weight, features},
            .bias = bias,
            .windows = windows_of(convolution_window(weight.spec(), stride, padding, dilation),
                                  image.sym_sizes(), features.sym_sizes()),
            .groups = groups.guard()});
}

void weight_gradient_cpu(const Tensor& image, const Tensor& features, const Shape& /*kernel_size*/,
                         const Shape& stride, const Shape& padding, const Shape& dilation,
                         SymInt groups, Tensor& out) {
  convolve({.result = Convolution::Part::weight,
            .tensors = {image, out, features},
            .bias = {},
            .windows = windows_of(convolution_window(out.spec(), stride, padding, dilation),
                                  image.sym_sizes(), features.sym_sizes()),
            .groups = groups.guard()});
}

Windows windows_in(const Tensor& image, const SlidingWindow& window) {
  return windows_of(window, image.sym_sizes(), window.count_windows("self", image.sym_sizes()));
}

void im2col_cpu(const Tensor& self, const Dims& kernel_size, const Dims& dilation,
                const Dims& padding, const Dims& stride, Tensor& out) {
  image_to_columns(windows_in(self, {2, kernel_size, stride, padding, dilation}), self, out);
}

void col2im_cpu(const Tensor& self, const Shape& /*output_size*/, const Dims& kernel_size,
                const Dims& dilation, const Dims& padding, const Dims& stride, Tensor& out) {
  columns_to_image(windows_in(out, {2, kernel_size, stride, padding, dilation}), self, out);
}

}  // namespace

void register_convolution_kernels(Library& lib) {
  lib.extend("convolution").kernel(Key::cpu, convolution_cpu);
  lib.extend("strata::convolution_weight_gradient").kernel(Key::cpu, weight_gradient_cpu);
  lib.extend("im2col").kernel(Key::cpu, im2col_cpu);
  lib.extend("col2im").kernel(Key::cpu, col2im_cpu);
}

}  // namespace strata::cpu
