// The `out` forms of pointwise operators.
#include <strata/kernels/pointwise_out.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor add_out(const Tensor& out, const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call_out<"aten::add.Scalar">(out, self, other, alpha);
}
Tensor sub_out(const Tensor& out, const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call_out<"aten::sub.Scalar">(out, self, other, alpha);
}
Tensor rsub_out(const Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call_out<"aten::rsub.Tensor">(out, self, other, alpha);
}
Tensor rsub_out(const Tensor& out, const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call_out<"aten::rsub.Scalar">(out, self, other, alpha);
}
Tensor mul_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::mul.Scalar">(out, self, other);
}
Tensor div_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::div.Scalar">(out, self, other);
}
Tensor div_out(const Tensor& out, const Tensor& self, const Tensor& other,
               const std::optional<std::string>& rounding_mode) {
  return call_out<"aten::div.Tensor_mode">(out, self, other, rounding_mode);
}
Tensor div_out(const Tensor& out, const Tensor& self, const Scalar& other,
               const std::optional<std::string>& rounding_mode) {
  return call_out<"aten::div.Scalar_mode">(out, self, other, rounding_mode);
}
Tensor floor_divide_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::floor_divide">(out, self, other);
}
Tensor floor_divide_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::floor_divide.Scalar">(out, self, other);
}
Tensor remainder_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::remainder.Tensor">(out, self, other);
}
Tensor remainder_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::remainder.Scalar">(out, self, other);
}
Tensor remainder_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::remainder.Scalar_Tensor">(out, self, other);
}
Tensor fmod_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::fmod.Tensor">(out, self, other);
}
Tensor fmod_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::fmod.Scalar">(out, self, other);
}
Tensor pow_out(const Tensor& out, const Tensor& self, const Tensor& exponent) {
  return call_out<"aten::pow.Tensor_Tensor">(out, self, exponent);
}
Tensor pow_out(const Tensor& out, const Tensor& self, const Scalar& exponent) {
  return call_out<"aten::pow.Tensor_Scalar">(out, self, exponent);
}
Tensor pow_out(const Tensor& out, const Scalar& self, const Tensor& exponent) {
  return call_out<"aten::pow.Scalar">(out, self, exponent);
}
Tensor float_power_out(const Tensor& out, const Tensor& self, const Tensor& exponent) {
  return call_out<"aten::float_power.Tensor_Tensor">(out, self, exponent);
}
Tensor float_power_out(const Tensor& out, const Tensor& self, const Scalar& exponent) {
  return call_out<"aten::float_power.Tensor_Scalar">(out, self, exponent);
}
Tensor float_power_out(const Tensor& out, const Scalar& self, const Tensor& exponent) {
  return call_out<"aten::float_power.Scalar">(out, self, exponent);
}
Tensor ldexp_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::ldexp.Tensor">(out, self, other);
}
Tensor lerp_out(const Tensor& out, const Tensor& self, const Tensor& end, const Tensor& weight) {
  return call_out<"aten::lerp.Tensor">(out, self, end, weight);
}
Tensor lerp_out(const Tensor& out, const Tensor& self, const Tensor& end, const Scalar& weight) {
  return call_out<"aten::lerp.Scalar">(out, self, end, weight);
}
Tensor addcmul_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                   const Tensor& tensor2, const Scalar& value) {
  return call_out<"aten::addcmul">(out, self, tensor1, tensor2, value);
}
Tensor addcdiv_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                   const Tensor& tensor2, const Scalar& value) {
  return call_out<"aten::addcdiv">(out, self, tensor1, tensor2, value);
}
Tensor neg_out(const Tensor& out, const Tensor& self) { return call_out<"aten::neg">(out, self); }
Tensor abs_out(const Tensor& out, const Tensor& self) { return call_out<"aten::abs">(out, self); }
Tensor sign_out(const Tensor& out, const Tensor& self) { return call_out<"aten::sign">(out, self); }
Tensor square_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::square">(out, self);
}
Tensor copysign_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::copysign.Tensor">(out, self, other);
}
Tensor copysign_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::copysign.Scalar">(out, self, other);
}
Tensor ceil_out(const Tensor& out, const Tensor& self) { return call_out<"aten::ceil">(out, self); }
Tensor floor_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::floor">(out, self);
}
Tensor trunc_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::trunc">(out, self);
}
Tensor round_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::round">(out, self);
}
Tensor round_out(const Tensor& out, const Tensor& self, int64_t decimals) {
  return call_out<"aten::round.decimals">(out, self, decimals);
}
Tensor frac_out(const Tensor& out, const Tensor& self) { return call_out<"aten::frac">(out, self); }
Tensor reciprocal_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::reciprocal">(out, self);
}
Tensor sqrt_out(const Tensor& out, const Tensor& self) { return call_out<"aten::sqrt">(out, self); }
Tensor rsqrt_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::rsqrt">(out, self);
}
Tensor exp2_out(const Tensor& out, const Tensor& self) { return call_out<"aten::exp2">(out, self); }
Tensor expm1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::expm1">(out, self);
}
Tensor log_out(const Tensor& out, const Tensor& self) { return call_out<"aten::log">(out, self); }
Tensor log2_out(const Tensor& out, const Tensor& self) { return call_out<"aten::log2">(out, self); }
Tensor log10_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::log10">(out, self);
}
Tensor log1p_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::log1p">(out, self);
}
Tensor sin_out(const Tensor& out, const Tensor& self) { return call_out<"aten::sin">(out, self); }
Tensor cos_out(const Tensor& out, const Tensor& self) { return call_out<"aten::cos">(out, self); }
Tensor tan_out(const Tensor& out, const Tensor& self) { return call_out<"aten::tan">(out, self); }
Tensor asin_out(const Tensor& out, const Tensor& self) { return call_out<"aten::asin">(out, self); }
Tensor acos_out(const Tensor& out, const Tensor& self) { return call_out<"aten::acos">(out, self); }
Tensor atan_out(const Tensor& out, const Tensor& self) { return call_out<"aten::atan">(out, self); }
Tensor hypot_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::hypot">(out, self, other);
}
Tensor deg2rad_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::deg2rad">(out, self);
}
Tensor rad2deg_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::rad2deg">(out, self);
}
Tensor sinh_out(const Tensor& out, const Tensor& self) { return call_out<"aten::sinh">(out, self); }
Tensor cosh_out(const Tensor& out, const Tensor& self) { return call_out<"aten::cosh">(out, self); }
Tensor asinh_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::asinh">(out, self);
}
Tensor acosh_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::acosh">(out, self);
}
Tensor atanh_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::atanh">(out, self);
}
Tensor erf_out(const Tensor& out, const Tensor& self) { return call_out<"aten::erf">(out, self); }
Tensor erfc_out(const Tensor& out, const Tensor& self) { return call_out<"aten::erfc">(out, self); }
Tensor erfinv_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::erfinv">(out, self);
}
Tensor lgamma_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::lgamma">(out, self);
}
Tensor digamma_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::digamma">(out, self);
}
Tensor polygamma_out(const Tensor& out, int64_t n, const Tensor& self) {
  return call_out<"aten::polygamma">(out, n, self);
}
Tensor logaddexp_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::logaddexp">(out, self, other);
}
Tensor logaddexp2_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::logaddexp2">(out, self, other);
}
Tensor logit_out(const Tensor& out, const Tensor& self, std::optional<double> eps) {
  return call_out<"aten::logit">(out, self, eps);
}
Tensor xlogy_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::xlogy.Tensor">(out, self, other);
}
Tensor xlogy_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::xlogy.Scalar_Other">(out, self, other);
}
Tensor xlogy_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::xlogy.Scalar_Self">(out, self, other);
}
Tensor special_xlog1py_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::special_xlog1py">(out, self, other);
}
Tensor special_xlog1py_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::special_xlog1py.other_scalar">(out, self, other);
}
Tensor special_xlog1py_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::special_xlog1py.self_scalar">(out, self, other);
}
Tensor special_entr_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_entr">(out, self);
}
Tensor special_ndtr_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_ndtr">(out, self);
}
Tensor sinc_out(const Tensor& out, const Tensor& self) { return call_out<"aten::sinc">(out, self); }
Tensor maximum_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::maximum">(out, self, other);
}
Tensor minimum_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::minimum">(out, self, other);
}
Tensor max_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::max.other">(out, self, other);
}
Tensor min_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::min.other">(out, self, other);
}
Tensor fmax_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::fmax">(out, self, other);
}
Tensor fmin_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::fmin">(out, self, other);
}
Tensor heaviside_out(const Tensor& out, const Tensor& self, const Tensor& values) {
  return call_out<"aten::heaviside">(out, self, values);
}
Tensor clamp_out(const Tensor& out, const Tensor& self, const Tensor& min, const Tensor& max) {
  return call_out<"aten::clamp.Tensor">(out, self, min, max);
}
Tensor clamp_out(const Tensor& out, const Tensor& self, const std::optional<Scalar>& min,
                 const std::optional<Scalar>& max) {
  return call_out<"aten::clamp">(out, self, min, max);
}
Tensor clamp_min_out(const Tensor& out, const Tensor& self, const Tensor& min) {
  return call_out<"aten::clamp_min.Tensor">(out, self, min);
}
Tensor clamp_min_out(const Tensor& out, const Tensor& self, const Scalar& min) {
  return call_out<"aten::clamp_min">(out, self, min);
}
Tensor clamp_max_out(const Tensor& out, const Tensor& self, const Tensor& max) {
  return call_out<"aten::clamp_max.Tensor">(out, self, max);
}
Tensor clamp_max_out(const Tensor& out, const Tensor& self, const Scalar& max) {
  return call_out<"aten::clamp_max">(out, self, max);
}
Tensor nan_to_num_out(const Tensor& out, const Tensor& self, std::optional<double> nan,
                      std::optional<double> posinf, std::optional<double> neginf) {
  return call_out<"aten::nan_to_num">(out, self, nan, posinf, neginf);
}
Tensor where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                 const Tensor& other) {
  return call_out<"aten::where.self">(out, condition, self, other);
}
Tensor where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                 const Scalar& other) {
  return call_out<"aten::where.ScalarOther">(out, condition, self, other);
}
Tensor where_out(const Tensor& out, const Tensor& condition, const Scalar& self,
                 const Tensor& other) {
  return call_out<"aten::where.ScalarSelf">(out, condition, self, other);
}
Tensor where_out(const Tensor& out, const Tensor& condition, const Scalar& self,
                 const Scalar& other) {
  return call_out<"aten::where.Scalar">(out, condition, self, other);
}
Tensor masked_fill_out(const Tensor& out, const Tensor& self, const Tensor& mask,
                       const Tensor& value) {
  return call_out<"aten::masked_fill.Tensor">(out, self, mask, value);
}
Tensor masked_fill_out(const Tensor& out, const Tensor& self, const Tensor& mask,
                       const Scalar& value) {
  return call_out<"aten::masked_fill.Scalar">(out, self, mask, value);
}
Tensor eq_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::eq.Tensor">(out, self, other);
}
Tensor eq_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::eq.Scalar">(out, self, other);
}
Tensor ne_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::ne.Tensor">(out, self, other);
}
Tensor ne_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::ne.Scalar">(out, self, other);
}
Tensor lt_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::lt.Tensor">(out, self, other);
}
Tensor lt_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::lt.Scalar">(out, self, other);
}
Tensor le_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::le.Tensor">(out, self, other);
}
Tensor le_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::le.Scalar">(out, self, other);
}
Tensor gt_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::gt.Tensor">(out, self, other);
}
Tensor gt_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::gt.Scalar">(out, self, other);
}
Tensor ge_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::ge.Tensor">(out, self, other);
}
Tensor ge_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::ge.Scalar">(out, self, other);
}
Tensor isnan_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::isnan">(out, self);
}
Tensor isinf_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::isinf">(out, self);
}
Tensor isfinite_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::isfinite">(out, self);
}
Tensor isposinf_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::isposinf">(out, self);
}
Tensor isneginf_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::isneginf">(out, self);
}
Tensor signbit_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::signbit">(out, self);
}
Tensor isclose_out(const Tensor& out, const Tensor& self, const Tensor& other, double rtol,
                   double atol, bool equal_nan) {
  return call_out<"aten::isclose">(out, self, other, rtol, atol, equal_nan);
}
Tensor logical_not_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::logical_not">(out, self);
}
Tensor logical_and_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::logical_and">(out, self, other);
}
Tensor logical_or_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::logical_or">(out, self, other);
}
Tensor logical_xor_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::logical_xor">(out, self, other);
}
Tensor bitwise_not_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::bitwise_not">(out, self);
}
Tensor bitwise_and_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::bitwise_and.Tensor">(out, self, other);
}
Tensor bitwise_and_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::bitwise_and.Scalar">(out, self, other);
}
Tensor bitwise_and_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::bitwise_and.Scalar_Tensor">(out, self, other);
}
Tensor bitwise_or_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::bitwise_or.Tensor">(out, self, other);
}
Tensor bitwise_or_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::bitwise_or.Scalar">(out, self, other);
}
Tensor bitwise_or_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::bitwise_or.Scalar_Tensor">(out, self, other);
}
Tensor bitwise_xor_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::bitwise_xor.Tensor">(out, self, other);
}
Tensor bitwise_xor_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::bitwise_xor.Scalar">(out, self, other);
}
Tensor bitwise_xor_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::bitwise_xor.Scalar_Tensor">(out, self, other);
}
Tensor bitwise_left_shift_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::bitwise_left_shift.Tensor">(out, self, other);
}
Tensor bitwise_left_shift_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::bitwise_left_shift.Tensor_Scalar">(out, self, other);
}
Tensor bitwise_left_shift_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::bitwise_left_shift.Scalar_Tensor">(out, self, other);
}
Tensor bitwise_right_shift_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::bitwise_right_shift.Tensor">(out, self, other);
}
Tensor bitwise_right_shift_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::bitwise_right_shift.Tensor_Scalar">(out, self, other);
}
Tensor bitwise_right_shift_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::bitwise_right_shift.Scalar_Tensor">(out, self, other);
}
Tensor relu_out(const Tensor& out, const Tensor& self) { return call_out<"aten::relu">(out, self); }
Tensor relu6_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::relu6">(out, self);
}
Tensor leaky_relu_out(const Tensor& out, const Tensor& self, const Scalar& negative_slope) {
  return call_out<"aten::leaky_relu">(out, self, negative_slope);
}
Tensor hardtanh_out(const Tensor& out, const Tensor& self, const Scalar& min_val,
                    const Scalar& max_val) {
  return call_out<"aten::hardtanh">(out, self, min_val, max_val);
}
Tensor hardsigmoid_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::hardsigmoid">(out, self);
}
Tensor hardswish_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::hardswish">(out, self);
}
Tensor elu_out(const Tensor& out, const Tensor& self, const Scalar& alpha, const Scalar& scale,
               const Scalar& input_scale) {
  return call_out<"aten::elu">(out, self, alpha, scale, input_scale);
}
Tensor selu_out(const Tensor& out, const Tensor& self) { return call_out<"aten::selu">(out, self); }
Tensor celu_out(const Tensor& out, const Tensor& self, const Scalar& alpha) {
  return call_out<"aten::celu">(out, self, alpha);
}
Tensor softplus_out(const Tensor& out, const Tensor& self, const Scalar& beta,
                    const Scalar& threshold) {
  return call_out<"aten::softplus">(out, self, beta, threshold);
}
Tensor silu_out(const Tensor& out, const Tensor& self) { return call_out<"aten::silu">(out, self); }
Tensor gelu_out(const Tensor& out, const Tensor& self, std::string_view approximate) {
  return call_out<"aten::gelu">(out, self, approximate);
}
Tensor mish_out(const Tensor& out, const Tensor& self) { return call_out<"aten::mish">(out, self); }
Tensor log_sigmoid_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::log_sigmoid">(out, self);
}
Tensor threshold_out(const Tensor& out, const Tensor& self, const Scalar& threshold,
                     const Scalar& value) {
  return call_out<"aten::threshold">(out, self, threshold, value);
}
Tensor hardshrink_out(const Tensor& out, const Tensor& self, const Scalar& lambd) {
  return call_out<"aten::hardshrink">(out, self, lambd);
}
Tensor softshrink_out(const Tensor& out, const Tensor& self, const Scalar& lambd) {
  return call_out<"aten::softshrink">(out, self, lambd);
}
Tensor tanh_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& output) {
  return call_out<"aten::tanh_backward">(out, grad_output, output);
}
Tensor sigmoid_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& output) {
  return call_out<"aten::sigmoid_backward">(out, grad_output, output);
}
Tensor threshold_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& self,
                              const Scalar& threshold) {
  return call_out<"aten::threshold_backward">(out, grad_output, self, threshold);
}
Tensor gelu_backward_out(const Tensor& out, const Tensor& grad_output, const Tensor& self,
                         std::string_view approximate) {
  return call_out<"aten::gelu_backward">(out, grad_output, self, approximate);
}
Tensor clone_out(const Tensor& out, const Tensor& self, std::optional<MemoryFormat> memory_format) {
  return call_out<"aten::clone">(out, self, memory_format);
}
Tensor copy_out(const Tensor& out, const Tensor& self, const Tensor& src, bool non_blocking) {
  return call_out<"aten::copy">(out, self, src, non_blocking);
}
Tensor fill_out(const Tensor& out, const Tensor& self, const Tensor& value) {
  return call_out<"aten::fill.Tensor">(out, self, value);
}
Tensor fill_out(const Tensor& out, const Tensor& self, const Scalar& value) {
  return call_out<"aten::fill.Scalar">(out, self, value);
}
Tensor zero_out(const Tensor& out, const Tensor& self) { return call_out<"aten::zero">(out, self); }

}  // namespace strata
