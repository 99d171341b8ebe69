#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise_out.h>

#include <functional>
#include <utility>

#include "convolution/columns.h"
#include "convolution/convolution.h"
#include "register.h"

namespace strata::cpu {
namespace {

/// A new tensor for one part of each element of `x`, laid out as `x` is.
Tensor room_for_part(const Tensor& x) {
  return Tensor::allocate(x.spec().like(to_real(x.dtype())));
}

/// Complex numbers take four real convolutions. Three would do, but lose digits.
void convolve_any(const Convolution& task) {
  const Tensor& out = task[task.result];
  if (!is_complex(out.dtype())) {
    convolve(task);
    return;
  }
  const auto product = [&](auto first_part, auto second_part) {
    Convolution parts = task;
    parts.bias = Tensor();
    bool is_first = true;
    for (Tensor& x : parts.tensors) {
      x = &x == &parts[task.result]        ? room_for_part(x)
          : std::exchange(is_first, false) ? clone(first_part(x))
                                           : clone(second_part(x));
    }
    convolve(parts);
    return parts[task.result];
  };
  sub_out(real(out), product(&real, &real), product(&imag, &imag));
  add_out(imag(out), product(&real, &imag), product(&imag, &real));
  task.add_bias();
}

/// Calls `move(from, to)`, on each part in turn if they are complex.
template <class Move>
void move_parts(const Tensor& from, const Tensor& to, const Move& move) {
  if (!is_complex(to.dtype())) {
    move(from, to);
    return;
  }
  const Tensor moved = room_for_part(to);
  for (const auto part : {&real, &imag}) {
    move(part(from), moved);
    copy_(part(to), moved);
  }
}

void convolution_cpu(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const Shape& stride, const Shape& padding, const Shape& dilation,
                     bool transposed, const Shape& /*output_padding*/, SymInt groups, Tensor& out) {
  const Tensor& image = transposed ? out : input;
  const Tensor& features = transposed ? input : out;
  convolve_any({.result = transposed ? Convolution::Part::image : Convolution::Part::features,
                .tensors = {image, weight, features},
                .bias = bias,
                .windows = windows_of(convolution_window(weight.spec(), stride, padding, dilation),
                                      image.sym_sizes(), features.sym_sizes()),
                .groups = groups.guard()});
}

void weight_gradient_cpu(const Tensor& image, const Tensor& features, const Shape& /*kernel_size*/,
                         const Shape& stride, const Shape& padding, const Shape& dilation,
                         SymInt groups, Tensor& out) {
  convolve_any({.result = Convolution::Part::weight,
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
  const Windows windows = windows_in(self, {2, kernel_size, stride, padding, dilation});
  move_parts(self, out, std::bind_front(image_to_columns, windows));
}

void col2im_cpu(const Tensor& self, const Shape& /*output_size*/, const Dims& kernel_size,
                const Dims& dilation, const Dims& padding, const Dims& stride, Tensor& out) {
  const Windows windows = windows_in(out, {2, kernel_size, stride, padding, dilation});
  move_parts(self, out, std::bind_front(columns_to_image, windows));
}

}  // namespace

void register_convolution_kernels(Library& lib) {
  lib.extend("convolution").kernel(Key::cpu, convolution_cpu);
  lib.extend("strata::convolution_weight_gradient").kernel(Key::cpu, weight_gradient_cpu);
  lib.extend("im2col").kernel(Key::cpu, im2col_cpu);
  lib.extend("col2im").kernel(Key::cpu, col2im_cpu);
}

}  // namespace strata::cpu
