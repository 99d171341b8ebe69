#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>
#include <strata/kernels/pointwise_out.h>

#include <cstdint>
#include <optional>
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
Tensor selu_(const Tensor& self);

/// `self` where it is positive, and `alpha * expm1(self / alpha)` elsewhere.
[[nodiscard]] Tensor celu(const Tensor& self, const Scalar& alpha = 1.0);
Tensor celu_(const Tensor& self, const Scalar& alpha = 1.0);

/// `self * tanh(softplus(self))`
[[nodiscard]] Tensor mish(const Tensor& self);
Tensor mish_(const Tensor& self);

/// `log(sigmoid(self))`, and accurate where the sigmoid itself would round to 0 or 1.
[[nodiscard]] Tensor log_sigmoid(const Tensor& self);

/// `value` where `self <= threshold`, and `self` elsewhere.
[[nodiscard]] Tensor threshold(const Tensor& self, const Scalar& threshold, const Scalar& value);
Tensor threshold_(const Tensor& self, const Scalar& threshold, const Scalar& value);

/// Zero where `|self| <= lambd`. Elsewhere the first gives `self`, and the second moves it `lambd`
/// toward zero.
[[nodiscard]] Tensor hardshrink(const Tensor& self, const Scalar& lambd = 0.5);
[[nodiscard]] Tensor softshrink(const Tensor& self, const Scalar& lambd = 0.5);

/// `leaky_relu` with a slope between `lower` and `upper`: drawn for each element with `training`,
/// and otherwise their mean.
[[nodiscard]] Tensor rrelu(const Tensor& self, const Scalar& lower = 0.125,
                           const Scalar& upper = 1.0 / 3, bool training = false,
                           const std::optional<Generator>& generator = std::nullopt);
Tensor rrelu_(const Tensor& self, const Scalar& lower = 0.125, const Scalar& upper = 1.0 / 3,
              bool training = false, const std::optional<Generator>& generator = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
