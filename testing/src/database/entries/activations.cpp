// Activation functions, and the primitives that give their gradients.
#include "../makers.h"

namespace strata::entries {
namespace {

Maker in_both_forms(Maker gelu) {
  return varying(std::move(gelu), "approximate", {"none", "tanh"});
}

constexpr Domain past_three = {.low = -5, .high = 5};

Maker bounded(Maker hardtanh) {
  return varying(varying(std::move(hardtanh), "min_val", {0, 0.5}), "max_val", {2});
}

Maker input_scaled(Maker elu) { return varying(std::move(elu), "input_scale", {2, 1}); }

Maker sharpened(Maker softplus) {
  return varying(varying(std::move(softplus), "beta", {1, 2.5, -1}), "threshold", {20, 20, 1});
}

Samples softmax_backward(Sampler& make) {
  const auto sample = [&](const Shape& shape, int64_t dim) {
    return Sample{values(make, shape), make(shape, 0.1, 0.9), dim, make.dtype()};
  };
  return {sample({3, 4}, 0), sample({2, 3, 2}, 1), sample({2, 5}, -1), sample({}, 0)};
}

Samples softmax(Sampler& make) {
  return varying(along_dim(), "half_to_float", {false, make.dtype() == DType::float16})(make);
}

}  // namespace

Entries activations() {
  return {
      {"aten::relu", unary(), number_dtypes},
      {"aten::threshold_backward", varying(binary(), "threshold", {0, 1}), number_dtypes},
      {"aten::leaky_relu", varying(unary(), "negative_slope", {0.01, -2}), floating_dtypes},
      {"aten::leaky_relu_backward",
       varying(varying(binary(), "negative_slope", {0.2}), "self_is_result", {false, true}),
       floating_dtypes},
      {"aten::hardtanh", bounded(unary()), number_dtypes},
      {"aten::hardtanh_backward", bounded(binary()), floating_dtypes},
      {"aten::hardsigmoid", unary(past_three), floating_dtypes},
      {"aten::hardswish", unary(past_three), floating_dtypes},
      {"aten::hardswish_backward", binary({}, past_three), floating_dtypes},
      {"aten::tanh", unary(), real_and_complex_dtypes},
      {"aten::tanh_backward", binary(), floating_dtypes},
      {"aten::sigmoid", unary(), real_and_complex_dtypes},
      {"aten::sigmoid_backward", binary(), floating_dtypes},
      {"aten::silu", unary(), inexact_dtypes},
      {"aten::silu_backward", binary(), floating_dtypes},
      {"aten::gelu", in_both_forms(unary()), floating_dtypes},
      {"aten::gelu_backward", in_both_forms(binary()), floating_dtypes},
      {"aten::elu", varying(varying(input_scaled(unary()), "alpha", {1, 1.7}), "scale", {0.5, 1}),
       floating_dtypes},
      {"strata::elu_backward", varying(input_scaled(binary()), "slope", {1.7}), floating_dtypes},
      {"aten::softplus", sharpened(unary()), floating_dtypes},
      {"aten::softplus_backward", sharpened(binary()), floating_dtypes},
      {"aten::_softmax", softmax, floating_dtypes},
      {"aten::_softmax_backward_data", softmax_backward, floating_dtypes},
      {"aten::_log_softmax", softmax, floating_dtypes},
      {"aten::_log_softmax_backward_data", softmax_backward, floating_dtypes},
      {"strata::softmax_to_float", along_dim(), floating_dtypes},
      {"strata::log_softmax_to_float", along_dim(), floating_dtypes},
  };
}

}  // namespace strata::entries
