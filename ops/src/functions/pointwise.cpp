// The C++ functions of pointwise operators.
#include <strata/kernels/pointwise.h>
#include <strata/kernels/special.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor isposinf(const Tensor& self) { return call_boxed<"aten::isposinf">(self); }
Tensor isneginf(const Tensor& self) { return call_boxed<"aten::isneginf">(self); }
Tensor signbit(const Tensor& self) { return call_boxed<"aten::signbit">(self); }
Tensor isclose(const Tensor& self, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return call_boxed<"aten::isclose">(self, other, rtol, atol, equal_nan);
}
bool allclose(const Tensor& self, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return call_boxed<"aten::allclose", bool>(self, other, rtol, atol, equal_nan);
}
bool equal(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::equal", bool>(self, other);
}
Tensor operator<<(const Tensor& a, const Tensor& b) {
  return call_boxed<"aten::__lshift__.Tensor">(a, b);
}
Tensor operator<<=(const Tensor& a, const Tensor& b) {
  return call_boxed<"aten::__ilshift__.Tensor">(a, b);
}
Tensor operator<<(const Tensor& a, const Scalar& b) {
  return call_boxed<"aten::__lshift__.Scalar">(a, b);
}
Tensor operator<<=(const Tensor& a, const Scalar& b) {
  return call_boxed<"aten::__ilshift__.Scalar">(a, b);
}
Tensor operator>>(const Tensor& a, const Tensor& b) {
  return call_boxed<"aten::__rshift__.Tensor">(a, b);
}
Tensor operator>>=(const Tensor& a, const Tensor& b) {
  return call_boxed<"aten::__irshift__.Tensor">(a, b);
}
Tensor operator>>(const Tensor& a, const Scalar& b) {
  return call_boxed<"aten::__rshift__.Scalar">(a, b);
}
Tensor operator>>=(const Tensor& a, const Scalar& b) {
  return call_boxed<"aten::__irshift__.Scalar">(a, b);
}
Tensor bitwise_and(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_and.Scalar_Tensor">(self, other);
}
Tensor bitwise_or(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_or.Scalar_Tensor">(self, other);
}
Tensor bitwise_xor(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_xor.Scalar_Tensor">(self, other);
}
Tensor bitwise_left_shift(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_left_shift.Tensor">(self, other);
}
Tensor bitwise_left_shift(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::bitwise_left_shift.Tensor_Scalar">(self, other);
}
Tensor bitwise_left_shift(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_left_shift.Scalar_Tensor">(self, other);
}
Tensor bitwise_left_shift_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_left_shift_.Tensor">(self, other);
}
Tensor bitwise_left_shift_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::bitwise_left_shift_.Tensor_Scalar">(self, other);
}
Tensor bitwise_right_shift(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_right_shift.Tensor">(self, other);
}
Tensor bitwise_right_shift(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::bitwise_right_shift.Tensor_Scalar">(self, other);
}
Tensor bitwise_right_shift(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_right_shift.Scalar_Tensor">(self, other);
}
Tensor bitwise_right_shift_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::bitwise_right_shift_.Tensor">(self, other);
}
Tensor bitwise_right_shift_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::bitwise_right_shift_.Tensor_Scalar">(self, other);
}
Tensor remainder(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::remainder.Scalar_Tensor">(self, other);
}
Tensor float_power(const Tensor& self, const Tensor& exponent) {
  return call_boxed<"aten::float_power.Tensor_Tensor">(self, exponent);
}
Tensor float_power(const Tensor& self, const Scalar& exponent) {
  return call_boxed<"aten::float_power.Tensor_Scalar">(self, exponent);
}
Tensor float_power(const Scalar& self, const Tensor& exponent) {
  return call_boxed<"aten::float_power.Scalar">(self, exponent);
}
Tensor ldexp(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::ldexp.Tensor">(self, other);
}
Tensor copysign(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::copysign.Tensor">(self, other);
}
Tensor copysign(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::copysign.Scalar">(self, other);
}
Tensor copysign_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::copysign_.Tensor">(self, other);
}
Tensor copysign_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::copysign_.Scalar">(self, other);
}
Tensor frac(const Tensor& self) { return call_boxed<"aten::frac">(self); }
Tensor frac_(const Tensor& self) { return call_boxed<"aten::frac_">(self); }
Tensor exp2(const Tensor& self) { return call_boxed<"aten::exp2">(self); }
Tensor exp2_(const Tensor& self) { return call_boxed<"aten::exp2_">(self); }
Tensor hypot(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::hypot">(self, other);
}
Tensor hypot_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::hypot_">(self, other);
}
Tensor deg2rad(const Tensor& self) { return call_boxed<"aten::deg2rad">(self); }
Tensor deg2rad_(const Tensor& self) { return call_boxed<"aten::deg2rad_">(self); }
Tensor rad2deg(const Tensor& self) { return call_boxed<"aten::rad2deg">(self); }
Tensor rad2deg_(const Tensor& self) { return call_boxed<"aten::rad2deg_">(self); }
Tensor fmax(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::fmax">(self, other);
}
Tensor fmin(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::fmin">(self, other);
}
Tensor heaviside(const Tensor& self, const Tensor& values) {
  return call_boxed<"aten::heaviside">(self, values);
}
Tensor heaviside_(const Tensor& self, const Tensor& values) {
  return call_boxed<"aten::heaviside_">(self, values);
}
Tensor erfc_(const Tensor& self) { return call_boxed<"aten::erfc_">(self); }
Tensor erfinv_(const Tensor& self) { return call_boxed<"aten::erfinv_">(self); }
Tensor lgamma_(const Tensor& self) { return call_boxed<"aten::lgamma_">(self); }
Tensor digamma_(const Tensor& self) { return call_boxed<"aten::digamma_">(self); }
Tensor logit_(const Tensor& self, std::optional<double> eps) {
  return call_boxed<"aten::logit_">(self, eps);
}
Tensor logaddexp2(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::logaddexp2">(self, other);
}
Tensor xlogy(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::xlogy.Scalar_Other">(self, other);
}
Tensor xlogy(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::xlogy.Scalar_Self">(self, other);
}
Tensor xlogy_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::xlogy_.Tensor">(self, other);
}
Tensor xlogy_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::xlogy_.Scalar_Other">(self, other);
}
Tensor special_xlog1py(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::special_xlog1py">(self, other);
}
Tensor special_xlog1py(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::special_xlog1py.other_scalar">(self, other);
}
Tensor special_xlog1py(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::special_xlog1py.self_scalar">(self, other);
}
Tensor special_entr(const Tensor& self) { return call_boxed<"aten::special_entr">(self); }
Tensor special_ndtr(const Tensor& self) { return call_boxed<"aten::special_ndtr">(self); }
Tensor sinc(const Tensor& self) { return call_boxed<"aten::sinc">(self); }
Tensor sinc_(const Tensor& self) { return call_boxed<"aten::sinc_">(self); }

}  // namespace strata
