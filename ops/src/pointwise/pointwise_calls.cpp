#include <strata/kernels/pointwise.h>

#include "builtin.h"

namespace strata {

Tensor add(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::add.Tensor">(self, other, alpha);
}
Tensor add(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call<"aten::add.Scalar">(self, other, alpha);
}
Tensor add_(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::add_.Tensor">(self, other, alpha);
}
Tensor add_(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call<"aten::add_.Scalar">(self, other, alpha);
}
Tensor add_out(const Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::add.out">(self, other, alpha, out);
}

Tensor sub(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::sub.Tensor">(self, other, alpha);
}
Tensor sub(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call<"aten::sub.Scalar">(self, other, alpha);
}
Tensor sub_(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::sub_.Tensor">(self, other, alpha);
}
Tensor sub_(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call<"aten::sub_.Scalar">(self, other, alpha);
}
Tensor sub_out(const Tensor& out, const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::sub.out">(self, other, alpha, out);
}

Tensor rsub(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call<"aten::rsub.Tensor">(self, other, alpha);
}
Tensor rsub(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call<"aten::rsub.Scalar">(self, other, alpha);
}

Tensor mul(const Tensor& self, const Tensor& other) {
  return call<"aten::mul.Tensor">(self, other);
}
Tensor mul(const Tensor& self, const Scalar& other) {
  return call<"aten::mul.Scalar">(self, other);
}
Tensor mul_(const Tensor& self, const Tensor& other) {
  return call<"aten::mul_.Tensor">(self, other);
}
Tensor mul_(const Tensor& self, const Scalar& other) {
  return call<"aten::mul_.Scalar">(self, other);
}
Tensor mul_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call<"aten::mul.out">(self, other, out);
}

Tensor div(const Tensor& self, const Tensor& other) {
  return call<"aten::div.Tensor">(self, other);
}
Tensor div(const Tensor& self, const Scalar& other) {
  return call<"aten::div.Scalar">(self, other);
}
Tensor div_(const Tensor& self, const Tensor& other) {
  return call<"aten::div_.Tensor">(self, other);
}
Tensor div_(const Tensor& self, const Scalar& other) {
  return call<"aten::div_.Scalar">(self, other);
}
Tensor div_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call<"aten::div.out">(self, other, out);
}

Tensor div(const Tensor& self, const Tensor& other,
           const std::optional<std::string>& rounding_mode) {
  return call<"aten::div.Tensor_mode">(self, other, rounding_mode);
}
Tensor div(const Tensor& self, const Scalar& other,
           const std::optional<std::string>& rounding_mode) {
  return call<"aten::div.Scalar_mode">(self, other, rounding_mode);
}
Tensor div_(const Tensor& self, const Tensor& other,
            const std::optional<std::string>& rounding_mode) {
  return call<"aten::div_.Tensor_mode">(self, other, rounding_mode);
}
Tensor div_(const Tensor& self, const Scalar& other,
            const std::optional<std::string>& rounding_mode) {
  return call<"aten::div_.Scalar_mode">(self, other, rounding_mode);
}

Tensor floor_divide(const Tensor& self, const Tensor& other) {
  return call<"aten::floor_divide">(self, other);
}
Tensor floor_divide(const Tensor& self, const Scalar& other) {
  return call<"aten::floor_divide.Scalar">(self, other);
}
Tensor floor_divide_(const Tensor& self, const Tensor& other) {
  return call<"aten::floor_divide_.Tensor">(self, other);
}
Tensor floor_divide_(const Tensor& self, const Scalar& other) {
  return call<"aten::floor_divide_.Scalar">(self, other);
}

Tensor remainder(const Tensor& self, const Tensor& other) {
  return call<"aten::remainder.Tensor">(self, other);
}
Tensor remainder(const Tensor& self, const Scalar& other) {
  return call<"aten::remainder.Scalar">(self, other);
}
Tensor remainder_(const Tensor& self, const Tensor& other) {
  return call<"aten::remainder_.Tensor">(self, other);
}
Tensor remainder_(const Tensor& self, const Scalar& other) {
  return call<"aten::remainder_.Scalar">(self, other);
}

Tensor fmod(const Tensor& self, const Tensor& other) {
  return call<"aten::fmod.Tensor">(self, other);
}
Tensor fmod(const Tensor& self, const Scalar& other) {
  return call<"aten::fmod.Scalar">(self, other);
}
Tensor fmod_(const Tensor& self, const Tensor& other) {
  return call<"aten::fmod_.Tensor">(self, other);
}
Tensor fmod_(const Tensor& self, const Scalar& other) {
  return call<"aten::fmod_.Scalar">(self, other);
}

Tensor pow(const Tensor& self, const Tensor& exponent) {
  return call<"aten::pow.Tensor_Tensor">(self, exponent);
}
Tensor pow(const Tensor& self, const Scalar& exponent) {
  return call<"aten::pow.Tensor_Scalar">(self, exponent);
}
Tensor pow(const Scalar& self, const Tensor& exponent) {
  return call<"aten::pow.Scalar">(self, exponent);
}
Tensor pow_(const Tensor& self, const Tensor& exponent) {
  return call<"aten::pow_.Tensor">(self, exponent);
}
Tensor pow_(const Tensor& self, const Scalar& exponent) {
  return call<"aten::pow_.Scalar">(self, exponent);
}

Tensor lerp(const Tensor& self, const Tensor& end, const Tensor& weight) {
  return call<"aten::lerp.Tensor">(self, end, weight);
}
Tensor lerp(const Tensor& self, const Tensor& end, const Scalar& weight) {
  return call<"aten::lerp.Scalar">(self, end, weight);
}
Tensor lerp_(const Tensor& self, const Tensor& end, const Tensor& weight) {
  return call<"aten::lerp_.Tensor">(self, end, weight);
}
Tensor lerp_(const Tensor& self, const Tensor& end, const Scalar& weight) {
  return call<"aten::lerp_.Scalar">(self, end, weight);
}

Tensor addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value) {
  return call<"aten::addcmul">(self, tensor1, tensor2, value);
}
Tensor addcmul_(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                const Scalar& value) {
  return call<"aten::addcmul_">(self, tensor1, tensor2, value);
}

Tensor addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value) {
  return call<"aten::addcdiv">(self, tensor1, tensor2, value);
}
Tensor addcdiv_(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                const Scalar& value) {
  return call<"aten::addcdiv_">(self, tensor1, tensor2, value);
}

Tensor neg(const Tensor& self) { return call<"aten::neg">(self); }
Tensor neg_(const Tensor& self) { return call<"aten::neg_">(self); }
Tensor abs(const Tensor& self) { return call<"aten::abs">(self); }
Tensor abs_(const Tensor& self) { return call<"aten::abs_">(self); }
Tensor sign(const Tensor& self) { return call<"aten::sign">(self); }
Tensor sign_(const Tensor& self) { return call<"aten::sign_">(self); }
Tensor square(const Tensor& self) { return call<"aten::square">(self); }
Tensor square_(const Tensor& self) { return call<"aten::square_">(self); }

Tensor ceil(const Tensor& self) { return call<"aten::ceil">(self); }
Tensor ceil_(const Tensor& self) { return call<"aten::ceil_">(self); }
Tensor floor(const Tensor& self) { return call<"aten::floor">(self); }
Tensor floor_(const Tensor& self) { return call<"aten::floor_">(self); }
Tensor trunc(const Tensor& self) { return call<"aten::trunc">(self); }
Tensor trunc_(const Tensor& self) { return call<"aten::trunc_">(self); }
Tensor round(const Tensor& self) { return call<"aten::round">(self); }
Tensor round_(const Tensor& self) { return call<"aten::round_">(self); }
Tensor round(const Tensor& self, int64_t decimals) {
  return call<"aten::round.decimals">(self, decimals);
}
Tensor round_(const Tensor& self, int64_t decimals) {
  return call<"aten::round_.decimals">(self, decimals);
}

Tensor reciprocal(const Tensor& self) { return call<"aten::reciprocal">(self); }
Tensor reciprocal_(const Tensor& self) { return call<"aten::reciprocal_">(self); }
Tensor sqrt(const Tensor& self) { return call<"aten::sqrt">(self); }
Tensor sqrt_(const Tensor& self) { return call<"aten::sqrt_">(self); }
Tensor rsqrt(const Tensor& self) { return call<"aten::rsqrt">(self); }
Tensor rsqrt_(const Tensor& self) { return call<"aten::rsqrt_">(self); }
Tensor exp(const Tensor& self) { return call<"aten::exp">(self); }
Tensor exp_(const Tensor& self) { return call<"aten::exp_">(self); }
Tensor exp_out(const Tensor& out, const Tensor& self) { return call<"aten::exp.out">(self, out); }
Tensor expm1(const Tensor& self) { return call<"aten::expm1">(self); }
Tensor expm1_(const Tensor& self) { return call<"aten::expm1_">(self); }
Tensor log(const Tensor& self) { return call<"aten::log">(self); }
Tensor log_(const Tensor& self) { return call<"aten::log_">(self); }
Tensor log2(const Tensor& self) { return call<"aten::log2">(self); }
Tensor log2_(const Tensor& self) { return call<"aten::log2_">(self); }
Tensor log10(const Tensor& self) { return call<"aten::log10">(self); }
Tensor log10_(const Tensor& self) { return call<"aten::log10_">(self); }
Tensor log1p(const Tensor& self) { return call<"aten::log1p">(self); }
Tensor log1p_(const Tensor& self) { return call<"aten::log1p_">(self); }
Tensor sin(const Tensor& self) { return call<"aten::sin">(self); }
Tensor sin_(const Tensor& self) { return call<"aten::sin_">(self); }
Tensor cos(const Tensor& self) { return call<"aten::cos">(self); }
Tensor cos_(const Tensor& self) { return call<"aten::cos_">(self); }
Tensor tan(const Tensor& self) { return call<"aten::tan">(self); }
Tensor tan_(const Tensor& self) { return call<"aten::tan_">(self); }
Tensor asin(const Tensor& self) { return call<"aten::asin">(self); }
Tensor asin_(const Tensor& self) { return call<"aten::asin_">(self); }
Tensor acos(const Tensor& self) { return call<"aten::acos">(self); }
Tensor acos_(const Tensor& self) { return call<"aten::acos_">(self); }
Tensor atan(const Tensor& self) { return call<"aten::atan">(self); }
Tensor atan_(const Tensor& self) { return call<"aten::atan_">(self); }
Tensor atan2(const Tensor& self, const Tensor& other) { return call<"aten::atan2">(self, other); }
Tensor atan2_(const Tensor& self, const Tensor& other) { return call<"aten::atan2_">(self, other); }
Tensor atan2_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call<"aten::atan2.out">(self, other, out);
}
Tensor sinh(const Tensor& self) { return call<"aten::sinh">(self); }
Tensor sinh_(const Tensor& self) { return call<"aten::sinh_">(self); }
Tensor cosh(const Tensor& self) { return call<"aten::cosh">(self); }
Tensor cosh_(const Tensor& self) { return call<"aten::cosh_">(self); }
Tensor tanh(const Tensor& self) { return call<"aten::tanh">(self); }
Tensor tanh_(const Tensor& self) { return call<"aten::tanh_">(self); }
Tensor tanh_out(const Tensor& out, const Tensor& self) { return call<"aten::tanh.out">(self, out); }
Tensor asinh(const Tensor& self) { return call<"aten::asinh">(self); }
Tensor asinh_(const Tensor& self) { return call<"aten::asinh_">(self); }
Tensor acosh(const Tensor& self) { return call<"aten::acosh">(self); }
Tensor acosh_(const Tensor& self) { return call<"aten::acosh_">(self); }
Tensor atanh(const Tensor& self) { return call<"aten::atanh">(self); }
Tensor atanh_(const Tensor& self) { return call<"aten::atanh_">(self); }
Tensor sigmoid(const Tensor& self) { return call<"aten::sigmoid">(self); }
Tensor sigmoid_(const Tensor& self) { return call<"aten::sigmoid_">(self); }
Tensor sigmoid_out(const Tensor& out, const Tensor& self) {
  return call<"aten::sigmoid.out">(self, out);
}
Tensor erf(const Tensor& self) { return call<"aten::erf">(self); }
Tensor erf_(const Tensor& self) { return call<"aten::erf_">(self); }

Tensor maximum(const Tensor& self, const Tensor& other) {
  return call<"aten::maximum">(self, other);
}
Tensor minimum(const Tensor& self, const Tensor& other) {
  return call<"aten::minimum">(self, other);
}

Tensor max(const Tensor& self, const Tensor& other) { return call<"aten::max.other">(self, other); }
Tensor min(const Tensor& self, const Tensor& other) { return call<"aten::min.other">(self, other); }

Tensor clamp(const Tensor& self, const std::optional<Scalar>& min,
             const std::optional<Scalar>& max) {
  return call<"aten::clamp">(self, min, max);
}
Tensor clamp_(const Tensor& self, const std::optional<Scalar>& min,
              const std::optional<Scalar>& max) {
  return call<"aten::clamp_">(self, min, max);
}

Tensor clamp(const Tensor& self, const Tensor& min, const Tensor& max) {
  return call<"aten::clamp.Tensor">(self, min, max);
}
Tensor clamp_(const Tensor& self, const Tensor& min, const Tensor& max) {
  return call<"aten::clamp_.Tensor">(self, min, max);
}

Tensor clamp_min(const Tensor& self, const Tensor& min) {
  return call<"aten::clamp_min.Tensor">(self, min);
}
Tensor clamp_min(const Tensor& self, const Scalar& min) {
  return call<"aten::clamp_min">(self, min);
}
Tensor clamp_min_(const Tensor& self, const Tensor& min) {
  return call<"aten::clamp_min_.Tensor">(self, min);
}
Tensor clamp_min_(const Tensor& self, const Scalar& min) {
  return call<"aten::clamp_min_">(self, min);
}

Tensor clamp_max(const Tensor& self, const Tensor& max) {
  return call<"aten::clamp_max.Tensor">(self, max);
}
Tensor clamp_max(const Tensor& self, const Scalar& max) {
  return call<"aten::clamp_max">(self, max);
}
Tensor clamp_max_(const Tensor& self, const Tensor& max) {
  return call<"aten::clamp_max_.Tensor">(self, max);
}
Tensor clamp_max_(const Tensor& self, const Scalar& max) {
  return call<"aten::clamp_max_">(self, max);
}

Tensor nan_to_num(const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  return call<"aten::nan_to_num">(self, nan, posinf, neginf);
}
Tensor nan_to_num_(const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                   std::optional<double> neginf) {
  return call<"aten::nan_to_num_">(self, nan, posinf, neginf);
}

Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other) {
  return call<"aten::where.self">(condition, self, other);
}
Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other) {
  return call<"aten::where.ScalarOther">(condition, self, other);
}
Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other) {
  return call<"aten::where.ScalarSelf">(condition, self, other);
}
Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other) {
  return call<"aten::where.Scalar">(condition, self, other);
}

Tensor masked_fill(const Tensor& self, const Tensor& mask, const Scalar& value) {
  return call<"aten::masked_fill.Scalar">(self, mask, value);
}
Tensor masked_fill(const Tensor& self, const Tensor& mask, const Tensor& value) {
  return call<"aten::masked_fill.Tensor">(self, mask, value);
}
Tensor masked_fill_(const Tensor& self, const Tensor& mask, const Scalar& value) {
  return call<"aten::masked_fill_.Scalar">(self, mask, value);
}
Tensor masked_fill_(const Tensor& self, const Tensor& mask, const Tensor& value) {
  return call<"aten::masked_fill_.Tensor">(self, mask, value);
}

Tensor eq(const Tensor& self, const Tensor& other) { return call<"aten::eq.Tensor">(self, other); }
Tensor eq(const Tensor& self, const Scalar& other) { return call<"aten::eq.Scalar">(self, other); }
Tensor eq_(const Tensor& self, const Tensor& other) {
  return call<"aten::eq_.Tensor">(self, other);
}
Tensor eq_(const Tensor& self, const Scalar& other) {
  return call<"aten::eq_.Scalar">(self, other);
}

Tensor ne(const Tensor& self, const Tensor& other) { return call<"aten::ne.Tensor">(self, other); }
Tensor ne(const Tensor& self, const Scalar& other) { return call<"aten::ne.Scalar">(self, other); }
Tensor ne_(const Tensor& self, const Tensor& other) {
  return call<"aten::ne_.Tensor">(self, other);
}
Tensor ne_(const Tensor& self, const Scalar& other) {
  return call<"aten::ne_.Scalar">(self, other);
}

Tensor lt(const Tensor& self, const Tensor& other) { return call<"aten::lt.Tensor">(self, other); }
Tensor lt(const Tensor& self, const Scalar& other) { return call<"aten::lt.Scalar">(self, other); }
Tensor lt_(const Tensor& self, const Tensor& other) {
  return call<"aten::lt_.Tensor">(self, other);
}
Tensor lt_(const Tensor& self, const Scalar& other) {
  return call<"aten::lt_.Scalar">(self, other);
}

Tensor le(const Tensor& self, const Tensor& other) { return call<"aten::le.Tensor">(self, other); }
Tensor le(const Tensor& self, const Scalar& other) { return call<"aten::le.Scalar">(self, other); }
Tensor le_(const Tensor& self, const Tensor& other) {
  return call<"aten::le_.Tensor">(self, other);
}
Tensor le_(const Tensor& self, const Scalar& other) {
  return call<"aten::le_.Scalar">(self, other);
}

Tensor gt(const Tensor& self, const Tensor& other) { return call<"aten::gt.Tensor">(self, other); }
Tensor gt(const Tensor& self, const Scalar& other) { return call<"aten::gt.Scalar">(self, other); }
Tensor gt_(const Tensor& self, const Tensor& other) {
  return call<"aten::gt_.Tensor">(self, other);
}
Tensor gt_(const Tensor& self, const Scalar& other) {
  return call<"aten::gt_.Scalar">(self, other);
}

Tensor ge(const Tensor& self, const Tensor& other) { return call<"aten::ge.Tensor">(self, other); }
Tensor ge(const Tensor& self, const Scalar& other) { return call<"aten::ge.Scalar">(self, other); }
Tensor ge_(const Tensor& self, const Tensor& other) {
  return call<"aten::ge_.Tensor">(self, other);
}
Tensor ge_(const Tensor& self, const Scalar& other) {
  return call<"aten::ge_.Scalar">(self, other);
}

Tensor isnan(const Tensor& self) { return call<"aten::isnan">(self); }
Tensor isinf(const Tensor& self) { return call<"aten::isinf">(self); }
Tensor isfinite(const Tensor& self) { return call<"aten::isfinite">(self); }

Tensor logical_not(const Tensor& self) { return call<"aten::logical_not">(self); }
Tensor logical_not_(const Tensor& self) { return call<"aten::logical_not_">(self); }
Tensor logical_and(const Tensor& self, const Tensor& other) {
  return call<"aten::logical_and">(self, other);
}
Tensor logical_and_(const Tensor& self, const Tensor& other) {
  return call<"aten::logical_and_">(self, other);
}
Tensor logical_or(const Tensor& self, const Tensor& other) {
  return call<"aten::logical_or">(self, other);
}
Tensor logical_or_(const Tensor& self, const Tensor& other) {
  return call<"aten::logical_or_">(self, other);
}
Tensor logical_xor(const Tensor& self, const Tensor& other) {
  return call<"aten::logical_xor">(self, other);
}
Tensor logical_xor_(const Tensor& self, const Tensor& other) {
  return call<"aten::logical_xor_">(self, other);
}

Tensor bitwise_not(const Tensor& self) { return call<"aten::bitwise_not">(self); }
Tensor bitwise_not_(const Tensor& self) { return call<"aten::bitwise_not_">(self); }

Tensor bitwise_and(const Tensor& self, const Tensor& other) {
  return call<"aten::bitwise_and.Tensor">(self, other);
}
Tensor bitwise_and(const Tensor& self, const Scalar& other) {
  return call<"aten::bitwise_and.Scalar">(self, other);
}
Tensor bitwise_and_(const Tensor& self, const Tensor& other) {
  return call<"aten::bitwise_and_.Tensor">(self, other);
}
Tensor bitwise_and_(const Tensor& self, const Scalar& other) {
  return call<"aten::bitwise_and_.Scalar">(self, other);
}

Tensor bitwise_or(const Tensor& self, const Tensor& other) {
  return call<"aten::bitwise_or.Tensor">(self, other);
}
Tensor bitwise_or(const Tensor& self, const Scalar& other) {
  return call<"aten::bitwise_or.Scalar">(self, other);
}
Tensor bitwise_or_(const Tensor& self, const Tensor& other) {
  return call<"aten::bitwise_or_.Tensor">(self, other);
}
Tensor bitwise_or_(const Tensor& self, const Scalar& other) {
  return call<"aten::bitwise_or_.Scalar">(self, other);
}

Tensor bitwise_xor(const Tensor& self, const Tensor& other) {
  return call<"aten::bitwise_xor.Tensor">(self, other);
}
Tensor bitwise_xor(const Tensor& self, const Scalar& other) {
  return call<"aten::bitwise_xor.Scalar">(self, other);
}
Tensor bitwise_xor_(const Tensor& self, const Tensor& other) {
  return call<"aten::bitwise_xor_.Tensor">(self, other);
}
Tensor bitwise_xor_(const Tensor& self, const Scalar& other) {
  return call<"aten::bitwise_xor_.Scalar">(self, other);
}

}  // namespace strata
