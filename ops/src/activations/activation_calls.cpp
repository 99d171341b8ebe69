#include <strata/kernels/activations.h>

#include "builtin.h"

namespace strata {

Tensor relu(const Tensor& self) { return call<"aten::relu">(self); }
Tensor relu_(const Tensor& self) { return call<"aten::relu_">(self); }
Tensor relu6(const Tensor& self) { return call<"aten::relu6">(self); }
Tensor relu6_(const Tensor& self) { return call<"aten::relu6_">(self); }
Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope) {
  return call<"aten::leaky_relu">(self, negative_slope);
}
Tensor leaky_relu_(const Tensor& self, const Scalar& negative_slope) {
  return call<"aten::leaky_relu_">(self, negative_slope);
}
Tensor hardtanh(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  return call<"aten::hardtanh">(self, min_val, max_val);
}
Tensor hardtanh_(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  return call<"aten::hardtanh_">(self, min_val, max_val);
}
Tensor hardsigmoid(const Tensor& self) { return call<"aten::hardsigmoid">(self); }
Tensor hardsigmoid_(const Tensor& self) { return call<"aten::hardsigmoid_">(self); }
Tensor hardswish(const Tensor& self) { return call<"aten::hardswish">(self); }
Tensor hardswish_(const Tensor& self) { return call<"aten::hardswish_">(self); }

Tensor elu(const Tensor& self, const Scalar& alpha, const Scalar& scale,
           const Scalar& input_scale) {
  return call<"aten::elu">(self, alpha, scale, input_scale);
}
Tensor elu_(const Tensor& self, const Scalar& alpha, const Scalar& scale,
            const Scalar& input_scale) {
  return call<"aten::elu_">(self, alpha, scale, input_scale);
}
Tensor softplus(const Tensor& self, const Scalar& beta, const Scalar& threshold) {
  return call<"aten::softplus">(self, beta, threshold);
}
Tensor silu(const Tensor& self) { return call<"aten::silu">(self); }
Tensor silu_(const Tensor& self) { return call<"aten::silu_">(self); }
Tensor gelu(const Tensor& self, std::string_view approximate) {
  return call<"aten::gelu">(self, std::string(approximate));
}
Tensor gelu_(const Tensor& self, std::string_view approximate) {
  return call<"aten::gelu_">(self, std::string(approximate));
}
Tensor glu(const Tensor& self, int64_t dim) { return call<"aten::glu">(self, dim); }

Tensor tanh_backward(const Tensor& grad_output, const Tensor& output) {
  return call<"aten::tanh_backward">(grad_output, output);
}
Tensor sigmoid_backward(const Tensor& grad_output, const Tensor& output) {
  return call<"aten::sigmoid_backward">(grad_output, output);
}
Tensor threshold_backward(const Tensor& grad_output, const Tensor& self, const Scalar& threshold) {
  return call<"aten::threshold_backward">(grad_output, self, threshold);
}
Tensor gelu_backward(const Tensor& grad_output, const Tensor& self, std::string_view approximate) {
  return call<"aten::gelu_backward">(grad_output, self, std::string(approximate));
}

}  // namespace strata
