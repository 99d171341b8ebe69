#include <strata/kernels/activations.h>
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

Tensor reciprocal(const Tensor& self) { return call<"aten::reciprocal">(self); }
Tensor reciprocal_(const Tensor& self) { return call<"aten::reciprocal_">(self); }
Tensor sqrt(const Tensor& self) { return call<"aten::sqrt">(self); }
Tensor sqrt_(const Tensor& self) { return call<"aten::sqrt_">(self); }
Tensor rsqrt(const Tensor& self) { return call<"aten::rsqrt">(self); }
Tensor rsqrt_(const Tensor& self) { return call<"aten::rsqrt_">(self); }
Tensor exp(const Tensor& self) { return call<"aten::exp">(self); }
Tensor exp_(const Tensor& self) { return call<"aten::exp_">(self); }
Tensor exp_out(const Tensor& out, const Tensor& self) { return call<"aten::exp.out">(self, out); }
Tensor log(const Tensor& self) { return call<"aten::log">(self); }
Tensor log_(const Tensor& self) { return call<"aten::log_">(self); }
Tensor sin(const Tensor& self) { return call<"aten::sin">(self); }
Tensor sin_(const Tensor& self) { return call<"aten::sin_">(self); }
Tensor cos(const Tensor& self) { return call<"aten::cos">(self); }
Tensor cos_(const Tensor& self) { return call<"aten::cos_">(self); }
Tensor tanh(const Tensor& self) { return call<"aten::tanh">(self); }
Tensor tanh_(const Tensor& self) { return call<"aten::tanh_">(self); }
Tensor tanh_out(const Tensor& out, const Tensor& self) { return call<"aten::tanh.out">(self, out); }
Tensor sigmoid(const Tensor& self) { return call<"aten::sigmoid">(self); }
Tensor sigmoid_(const Tensor& self) { return call<"aten::sigmoid_">(self); }
Tensor sigmoid_out(const Tensor& out, const Tensor& self) {
  return call<"aten::sigmoid.out">(self, out);
}
Tensor erf(const Tensor& self) { return call<"aten::erf">(self); }
Tensor erf_(const Tensor& self) { return call<"aten::erf_">(self); }

Tensor relu(const Tensor& self) { return call<"aten::relu">(self); }
Tensor relu_(const Tensor& self) { return call<"aten::relu_">(self); }
Tensor silu(const Tensor& self) { return call<"aten::silu">(self); }
Tensor silu_(const Tensor& self) { return call<"aten::silu_">(self); }
Tensor gelu(const Tensor& self, std::string_view approximate) {
  return call<"aten::gelu">(self, std::string(approximate));
}
Tensor gelu_(const Tensor& self, std::string_view approximate) {
  return call<"aten::gelu_">(self, std::string(approximate));
}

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

Tensor maximum(const Tensor& self, const Tensor& other) {
  return call<"aten::maximum">(self, other);
}
Tensor minimum(const Tensor& self, const Tensor& other) {
  return call<"aten::minimum">(self, other);
}

Tensor clamp(const Tensor& self, const std::optional<Scalar>& min,
             const std::optional<Scalar>& max) {
  return call<"aten::clamp">(self, min, max);
}
Tensor clamp_(const Tensor& self, const std::optional<Scalar>& min,
              const std::optional<Scalar>& max) {
  return call<"aten::clamp_">(self, min, max);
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

}  // namespace strata
