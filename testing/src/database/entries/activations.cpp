// Activation functions, and the primitives that give their gradients.
#include "../makers.h"

namespace strata::entries {
namespace {

Maker in_both_forms(Maker gelu) {
  return varying(std::move(gelu), "approximate", {"none", "tanh"});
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
      {"aten::tanh", unary()},
      {"aten::tanh_backward", binary(), floating_dtypes},
      {"aten::sigmoid", unary()},
      {"aten::sigmoid_backward", binary(), floating_dtypes},
      {"aten::silu", unary(), floating_dtypes},
      {"aten::silu_backward", binary(), floating_dtypes},
      {"aten::gelu", in_both_forms(unary()), floating_dtypes},
      {"aten::gelu_backward", in_both_forms(binary()), floating_dtypes},
      {"aten::_softmax", softmax, floating_dtypes},
      {"aten::_softmax_backward_data", softmax_backward, floating_dtypes},
      {"aten::_log_softmax", softmax, floating_dtypes},
      {"aten::_log_softmax_backward_data", softmax_backward, floating_dtypes},
  };
}

}  // namespace strata::entries
