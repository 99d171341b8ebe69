#include <strata/kernels/activations.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/softmax.h>
#include <strata/nn/activations.h>

#include "arguments.h"

namespace strata::nn {

Tensor ReLU::forward(const Tensor& input) { return relu(input); }
Tensor ReLU6::forward(const Tensor& input) { return relu6(input); }
Tensor SiLU::forward(const Tensor& input) { return silu(input); }
Tensor Mish::forward(const Tensor& input) { return mish(input); }
Tensor SELU::forward(const Tensor& input) { return selu(input); }
Tensor Sigmoid::forward(const Tensor& input) { return sigmoid(input); }
Tensor Tanh::forward(const Tensor& input) { return tanh(input); }
Tensor Hardsigmoid::forward(const Tensor& input) { return hardsigmoid(input); }
Tensor Hardswish::forward(const Tensor& input) { return hardswish(input); }

LeakyReLU::LeakyReLU(double negative_slope) : negative_slope_(negative_slope) {}
ELU::ELU(double alpha) : alpha_(alpha) {}
Softplus::Softplus(double beta, double threshold) : beta_(beta), threshold_(threshold) {}
GLU::GLU(int64_t dim) : dim_(dim) {}
Softmax::Softmax(int64_t dim) : dim_(dim) {}
LogSoftmax::LogSoftmax(int64_t dim) : dim_(dim) {}

Tensor LeakyReLU::forward(const Tensor& input) const { return leaky_relu(input, negative_slope_); }
Tensor ELU::forward(const Tensor& input) const { return elu(input, alpha_); }
Tensor GELU::forward(const Tensor& input) const { return gelu(input, approximate_); }
Tensor Softplus::forward(const Tensor& input) const { return softplus(input, beta_, threshold_); }
Tensor Hardtanh::forward(const Tensor& input) const { return hardtanh(input, min_val_, max_val_); }
Tensor GLU::forward(const Tensor& input) const { return glu(input, dim_); }
Tensor Softmax::forward(const Tensor& input) const { return softmax(input, dim_); }
Tensor LogSoftmax::forward(const Tensor& input) const { return log_softmax(input, dim_); }

GELU::GELU(std::string approximate) : approximate_(std::move(approximate)) {
  Checks{"GELU"}.require(approximate_ == "none" || approximate_ == "tanh", "approximate",
                         fmt::format("{:?}", approximate_), R"(be "none" or "tanh")");
}

Hardtanh::Hardtanh(double min_val, double max_val) : min_val_(min_val), max_val_(max_val) {
  Checks{"Hardtanh"}.require(min_val < max_val, "max_val", max_val,
                             fmt::format("be greater than 'min_val', which is {}", min_val));
}

PReLU::PReLU(int64_t num_parameters, double init)
    : weight(add_parameter(
          "weight", full({Checks{"PReLU"}.size("num_parameters", num_parameters, 1)}, init))) {}

Tensor PReLU::forward(const Tensor& input) const {
  Shape shape(input.dim(), 1);
  if (const SymInt slopes = weight.sym_size(0); slopes != 1) {
    if (input.dim() < 2 || !expect(input.sym_size(1) == slopes)) {
      throw ShapeError("PReLU: argument 'input' has shape {}, but needs size {} in dimension 1",
                       input.sym_sizes(), slopes);
    }
    shape[1] = slopes;
  }
  return where(input > 0, input, input * weight.view(shape));
}

}  // namespace strata::nn
