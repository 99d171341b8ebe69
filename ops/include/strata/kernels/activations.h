#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)

// Activation functions. They follow the rules in <strata/kernels/pointwise.h>, which has `tanh` and
// `sigmoid`. All but `relu`, `relu6` and `hardtanh` throw TypeError unless `self` is floating.
namespace strata {

[[nodiscard]] Tensor relu(const Tensor& self);
Tensor relu_(const Tensor& self);

/// `hardtanh(self, 0, 6)`
[[nodiscard]] Tensor relu6(const Tensor& self);
Tensor relu6_(const Tensor& self);

/// `self` where it is positive, and `negative_slope * self` elsewhere.
[[nodiscard]] Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope = 0.01);
Tensor leaky_relu_(const Tensor& self, const Scalar& negative_slope = 0.01);

/// Clamps `self` and keeps its dtype: for integers, the bounds are truncated.
[[nodiscard]] Tensor hardtanh(const Tensor& self, const Scalar& min_val = -1,
                              const Scalar& max_val = 1);
Tensor hardtanh_(const Tensor& self, const Scalar& min_val = -1, const Scalar& max_val = 1);

/// `relu6(self + 3) / 6`
[[nodiscard]] Tensor hardsigmoid(const Tensor& self);
Tensor hardsigmoid_(const Tensor& self);

/// `self * hardsigmoid(self)`
[[nodiscard]] Tensor hardswish(const Tensor& self);
Tensor hardswish_(const Tensor& self);

/// `scale * self` where `self` is positive, and `scale * alpha * expm1(input_scale * self)`
/// elsewhere.
[[nodiscard]] Tensor elu(const Tensor& self, const Scalar& alpha = 1, const Scalar& scale = 1,
                         const Scalar& input_scale = 1);
Tensor elu_(const Tensor& self, const Scalar& alpha = 1, const Scalar& scale = 1,
            const Scalar& input_scale = 1);

/// `log1p(exp(beta * self)) / beta`, or just `self` where `beta * self > threshold`.
[[nodiscard]] Tensor softplus(const Tensor& self, const Scalar& beta = 1,
                              const Scalar& threshold = 20);

/// `self * sigmoid(self)`
[[nodiscard]] Tensor silu(const Tensor& self);
Tensor silu_(const Tensor& self);

/// `approximate` is "none" or "tanh". As in PyTorch, the negative tail of "none" is accurate to
/// 1e-6 in float32, but not to as many digits of its own.
[[nodiscard]] Tensor gelu(const Tensor& self, std::string_view approximate = "none");
Tensor gelu_(const Tensor& self, std::string_view approximate = "none");

/// The first half of `self` along `dim` times the sigmoid of the second. Throws ShapeError if the
/// size there is odd.
[[nodiscard]] Tensor glu(const Tensor& self, int64_t dim = -1);

// The gradients of some activations, each in one pass

[[nodiscard]] Tensor tanh_backward(const Tensor& grad_output, const Tensor& output);
[[nodiscard]] Tensor sigmoid_backward(const Tensor& grad_output, const Tensor& output);
/// Zero where `self <= threshold`, and `grad_output` elsewhere.
[[nodiscard]] Tensor threshold_backward(const Tensor& grad_output, const Tensor& self,
                                        const Scalar& threshold);
[[nodiscard]] Tensor gelu_backward(const Tensor& grad_output, const Tensor& self,
                                   std::string_view approximate = "none");

/// `leaky_relu` with a slope that is learnt: `weight` holds one, or one for each channel, which is
/// dimension 1.
[[nodiscard]] Tensor prelu(const Tensor& self, const Tensor& weight);

/// The `elu` whose outputs keep a mean of 0 and a variance of 1.
[[nodiscard]] Tensor selu(const Tensor& self);

/// `self * tanh(softplus(self))`
[[nodiscard]] Tensor mish(const Tensor& self);

/// `log(sigmoid(self))`, and accurate where the sigmoid itself would round to 0 or 1.
[[nodiscard]] Tensor log_sigmoid(const Tensor& self);

}  // namespace strata

#pragma GCC visibility pop
