#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

// The `out` form of each pointwise operator: `sin_out(out, x)` writes `sin(x)` to `out`, and
// returns `out`. That keeps its shape and dtype, and may overlap the operands in any way. Each
// throws ShapeError if the result has another shape or the elements of `out` overlap each other,
// and TypeError if the result cannot be cast to its dtype.
namespace strata {

// Arithmetic
Tensor add_out(const Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
Tensor add_out(const Tensor& out, const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor sub_out(const Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
Tensor sub_out(const Tensor& out, const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor rsub_out(const Tensor& out, const Tensor& self, const Tensor& other,
                const Scalar& alpha = 1);
Tensor rsub_out(const Tensor& out, const Tensor& self, const Scalar& other,
                const Scalar& alpha = 1);
Tensor mul_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor mul_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor div_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor div_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor div_out(const Tensor& out, const Tensor& self, const Tensor& other,
               const std::optional<std::string>& rounding_mode);
Tensor div_out(const Tensor& out, const Tensor& self, const Scalar& other,
               const std::optional<std::string>& rounding_mode);
Tensor floor_divide_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor floor_divide_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor remainder_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor remainder_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor remainder_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor fmod_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor fmod_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor pow_out(const Tensor& out, const Tensor& self, const Tensor& exponent);
Tensor pow_out(const Tensor& out, const Tensor& self, const Scalar& exponent);
Tensor pow_out(const Tensor& out, const Scalar& self, const Tensor& exponent);
Tensor float_power_out(const Tensor& out, const Tensor& self, const Tensor& exponent);
Tensor float_power_out(const Tensor& out, const Tensor& self, const Scalar& exponent);
Tensor float_power_out(const Tensor& out, const Scalar& self, const Tensor& exponent);
Tensor ldexp_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor lerp_out(const Tensor& out, const Tensor& self, const Tensor& end, const Tensor& weight);
Tensor lerp_out(const Tensor& out, const Tensor& self, const Tensor& end, const Scalar& weight);
Tensor addcmul_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                   const Tensor& tensor2, const Scalar& value = 1);
Tensor addcdiv_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                   const Tensor& tensor2, const Scalar& value = 1);
Tensor neg_out(const Tensor& out, const Tensor& self);
Tensor abs_out(const Tensor& out, const Tensor& self);
Tensor sign_out(const Tensor& out, const Tensor& self);
Tensor square_out(const Tensor& out, const Tensor& self);
Tensor copysign_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor copysign_out(const Tensor& out, const Tensor& self, const Scalar& other);

// Rounding
Tensor ceil_out(const Tensor& out, const Tensor& self);
Tensor floor_out(const Tensor& out, const Tensor& self);
Tensor trunc_out(const Tensor& out, const Tensor& self);
Tensor round_out(const Tensor& out, const Tensor& self);
Tensor round_out(const Tensor& out, const Tensor& self, int64_t decimals);
Tensor frac_out(const Tensor& out, const Tensor& self);

// Functions of real numbers
Tensor reciprocal_out(const Tensor& out, const Tensor& self);
Tensor sqrt_out(const Tensor& out, const Tensor& self);
Tensor rsqrt_out(const Tensor& out, const Tensor& self);
Tensor exp_out(const Tensor& out, const Tensor& self);
Tensor exp2_out(const Tensor& out, const Tensor& self);
Tensor expm1_out(const Tensor& out, const Tensor& self);
Tensor log_out(const Tensor& out, const Tensor& self);
Tensor log2_out(const Tensor& out, const Tensor& self);
Tensor log10_out(const Tensor& out, const Tensor& self);
Tensor log1p_out(const Tensor& out, const Tensor& self);
Tensor sin_out(const Tensor& out, const Tensor& self);
Tensor cos_out(const Tensor& out, const Tensor& self);
Tensor tan_out(const Tensor& out, const Tensor& self);
Tensor asin_out(const Tensor& out, const Tensor& self);
Tensor acos_out(const Tensor& out, const Tensor& self);
Tensor atan_out(const Tensor& out, const Tensor& self);
Tensor atan2_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor hypot_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor deg2rad_out(const Tensor& out, const Tensor& self);
Tensor rad2deg_out(const Tensor& out, const Tensor& self);
Tensor sinh_out(const Tensor& out, const Tensor& self);
Tensor cosh_out(const Tensor& out, const Tensor& self);
Tensor tanh_out(const Tensor& out, const Tensor& self);
Tensor asinh_out(const Tensor& out, const Tensor& self);
Tensor acosh_out(const Tensor& out, const Tensor& self);
Tensor atanh_out(const Tensor& out, const Tensor& self);
Tensor sigmoid_out(const Tensor& out, const Tensor& self);
Tensor erf_out(const Tensor& out, const Tensor& self);

// Special functions
Tensor erfc_out(const Tensor& out, const Tensor& self);
Tensor erfinv_out(const Tensor& out, const Tensor& self);
Tensor lgamma_out(const Tensor& out, const Tensor& self);
Tensor digamma_out(const Tensor& out, const Tensor& self);
Tensor polygamma_out(const Tensor& out, int64_t n, const Tensor& self);
Tensor logaddexp_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor logaddexp2_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor logit_out(const Tensor& out, const Tensor& self, std::optional<double> eps = std::nullopt);
Tensor xlogy_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor xlogy_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor xlogy_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor special_xlog1py_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor special_xlog1py_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor special_xlog1py_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor special_entr_out(const Tensor& out, const Tensor& self);
Tensor special_ndtr_out(const Tensor& out, const Tensor& self);
Tensor sinc_out(const Tensor& out, const Tensor& self);

// Choosing between values
Tensor maximum_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor minimum_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor max_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor min_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor fmax_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor fmin_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor heaviside_out(const Tensor& out, const Tensor& self, const Tensor& values);
Tensor clamp_out(const Tensor& out, const Tensor& self, const Tensor& min, const Tensor& max = {});
Tensor clamp_out(const Tensor& out, const Tensor& self, const std::optional<Scalar>& min,
                 const std::optional<Scalar>& max = std::nullopt);
Tensor clamp_min_out(const Tensor& out, const Tensor& self, const Tensor& min);
Tensor clamp_min_out(const Tensor& out, const Tensor& self, const Scalar& min);
Tensor clamp_max_out(const Tensor& out, const Tensor& self, const Tensor& max);
Tensor clamp_max_out(const Tensor& out, const Tensor& self, const Scalar& max);
Tensor nan_to_num_out(const Tensor& out, const Tensor& self,
                      std::optional<double> nan = std::nullopt,
                      std::optional<double> posinf = std::nullopt,
                      std::optional<double> neginf = std::nullopt);
Tensor where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                 const Tensor& other);
Tensor where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                 const Scalar& other);
Tensor where_out(const Tensor& out, const Tensor& condition, const Scalar& self,
                 const Tensor& other);
Tensor where_out(const Tensor& out, const Tensor& condition, const Scalar& self,
                 const Scalar& other);
Tensor masked_fill_out(const Tensor& out, const Tensor& self, const Tensor& mask,
                       const Tensor& value);
Tensor masked_fill_out(const Tensor& out, const Tensor& self, const Tensor& mask,
                       const Scalar& value);

// Comparisons and logic
Tensor eq_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor eq_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor ne_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor ne_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor lt_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor lt_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor le_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor le_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor gt_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor gt_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor ge_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor ge_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor isnan_out(const Tensor& out, const Tensor& self);
Tensor isinf_out(const Tensor& out, const Tensor& self);
Tensor isfinite_out(const Tensor& out, const Tensor& self);
Tensor isposinf_out(const Tensor& out, const Tensor& self);
Tensor isneginf_out(const Tensor& out, const Tensor& self);
Tensor signbit_out(const Tensor& out, const Tensor& self);
Tensor isclose_out(const Tensor& out, const Tensor& self, const Tensor& other, double rtol = 1e-5,
                   double atol = 1e-8, bool equal_nan = false);
Tensor logical_not_out(const Tensor& out, const Tensor& self);
Tensor logical_and_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor logical_or_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor logical_xor_out(const Tensor& out, const Tensor& self, const Tensor& other);

// Bits
Tensor bitwise_not_out(const Tensor& out, const Tensor& self);
Tensor bitwise_and_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_and_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor bitwise_and_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor bitwise_or_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_or_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor bitwise_or_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor bitwise_xor_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_xor_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor bitwise_xor_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor bitwise_left_shift_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_left_shift_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor bitwise_left_shift_out(const Tensor& out, const Scalar& self, const Tensor& other);
Tensor bitwise_right_shift_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_right_shift_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor bitwise_right_shift_out(const Tensor& out, const Scalar& self, const Tensor& other);

// Activations
Tensor relu_out(const Tensor& out, const Tensor& self);
Tensor relu6_out(const Tensor& out, const Tensor& self);
Tensor leaky_relu_out(const Tensor& out, const Tensor& self, const Scalar& negative_slope = 0.01);
Tensor hardtanh_out(const Tensor& out, const Tensor& self, const Scalar& min_val = -1,
                    const Scalar& max_val = 1);
Tensor hardsigmoid_out(const Tensor& out, const Tensor& self);
Tensor hardswish_out(const Tensor& out, const Tensor& self);
Tensor elu_out(const Tensor& out, const Tensor& self, const Scalar& alpha = 1,
               const Scalar& scale = 1, const Scalar& input_scale = 1);
Tensor selu_out(const Tensor& out, const Tensor& self);
Tensor celu_out(const Tensor& out, const Tensor& self, const Scalar& alpha = 1.0);
Tensor softplus_out(const Tensor& out, const Tensor& self, const Scalar& beta = 1,
                    const Scalar& threshold = 20);
Tensor silu_out(const Tensor& out, const Tensor& self);
Tensor gelu_out(const Tensor& out, const Tensor& self, std::string_view approximate = "none");
Tensor mish_out(const Tensor& out, const Tensor& self);
Tensor log_sigmoid_out(const Tensor& out, const Tensor& self);
Tensor threshold_out(const Tensor& out, const Tensor& self, const Scalar& threshold,
                     const Scalar& value);
Tensor hardshrink_out(const Tensor& out, const Tensor& self, const Scalar& lambd = 0.5);
Tensor softshrink_out(const Tensor& out, const Tensor& self, const Scalar& lambd = 0.5);
Tensor tanh_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& output);
Tensor sigmoid_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& output);
Tensor threshold_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& self,
                              const Scalar& threshold);
Tensor gelu_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& self,
                         std::string_view approximate = "none");

// Copies and fills
Tensor clone_out(const Tensor& out, const Tensor& self,
                 std::optional<MemoryFormat> memory_format = std::nullopt);
Tensor copy_out(const Tensor& out, const Tensor& self, const Tensor& src,
                bool non_blocking = false);
Tensor fill_out(const Tensor& out, const Tensor& self, const Tensor& value);
Tensor fill_out(const Tensor& out, const Tensor& self, const Scalar& value);
Tensor zero_out(const Tensor& out, const Tensor& self);

}  // namespace strata

#pragma GCC visibility pop
