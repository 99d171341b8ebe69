// The C++ functions of the spelled-out arithmetic and comparisons.
#include <strata/kernels/long_names.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor subtract(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call_boxed<"aten::subtract.Tensor">(self, other, alpha);
}
Tensor subtract(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call_boxed<"aten::subtract.Scalar">(self, other, alpha);
}
Tensor subtract_(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return call_boxed<"aten::subtract_.Tensor">(self, other, alpha);
}
Tensor subtract_(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return call_boxed<"aten::subtract_.Scalar">(self, other, alpha);
}
Tensor subtract_out(const Tensor& out, const Tensor& self, const Tensor& other,
                    const Scalar& alpha) {
  return call_out<"aten::subtract.Tensor">(out, self, other, alpha);
}
Tensor subtract_out(const Tensor& out, const Tensor& self, const Scalar& other,
                    const Scalar& alpha) {
  return call_out<"aten::subtract.Scalar">(out, self, other, alpha);
}
Tensor multiply(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::multiply.Tensor">(self, other);
}
Tensor multiply(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::multiply.Scalar">(self, other);
}
Tensor multiply_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::multiply_.Tensor">(self, other);
}
Tensor multiply_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::multiply_.Scalar">(self, other);
}
Tensor multiply_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::multiply.Tensor">(out, self, other);
}
Tensor multiply_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::multiply.Scalar">(out, self, other);
}
Tensor divide(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::divide.Tensor">(self, other);
}
Tensor divide(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::divide.Scalar">(self, other);
}
Tensor divide(const Tensor& self, const Tensor& other,
              const std::optional<std::string>& rounding_mode) {
  return call_boxed<"aten::divide.Tensor_mode">(self, other, rounding_mode);
}
Tensor divide(const Tensor& self, const Scalar& other,
              const std::optional<std::string>& rounding_mode) {
  return call_boxed<"aten::divide.Scalar_mode">(self, other, rounding_mode);
}
Tensor divide_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::divide_.Tensor">(self, other);
}
Tensor divide_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::divide_.Scalar">(self, other);
}
Tensor divide_(const Tensor& self, const Tensor& other,
               const std::optional<std::string>& rounding_mode) {
  return call_boxed<"aten::divide_.Tensor_mode">(self, other, rounding_mode);
}
Tensor divide_(const Tensor& self, const Scalar& other,
               const std::optional<std::string>& rounding_mode) {
  return call_boxed<"aten::divide_.Scalar_mode">(self, other, rounding_mode);
}
Tensor divide_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::divide.Tensor">(out, self, other);
}
Tensor divide_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::divide.Scalar">(out, self, other);
}
Tensor divide_out(const Tensor& out, const Tensor& self, const Tensor& other,
                  const std::optional<std::string>& rounding_mode) {
  return call_out<"aten::divide.Tensor_mode">(out, self, other, rounding_mode);
}
Tensor divide_out(const Tensor& out, const Tensor& self, const Scalar& other,
                  const std::optional<std::string>& rounding_mode) {
  return call_out<"aten::divide.Scalar_mode">(out, self, other, rounding_mode);
}
Tensor less(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::less.Tensor">(self, other);
}
Tensor less(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::less.Scalar">(self, other);
}
Tensor less_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::less_.Tensor">(self, other);
}
Tensor less_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::less_.Scalar">(self, other);
}
Tensor less_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::less.Tensor">(out, self, other);
}
Tensor less_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::less.Scalar">(out, self, other);
}
Tensor less_equal(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::less_equal.Tensor">(self, other);
}
Tensor less_equal(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::less_equal.Scalar">(self, other);
}
Tensor less_equal_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::less_equal_.Tensor">(self, other);
}
Tensor less_equal_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::less_equal_.Scalar">(self, other);
}
Tensor less_equal_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::less_equal.Tensor">(out, self, other);
}
Tensor less_equal_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::less_equal.Scalar">(out, self, other);
}
Tensor greater(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::greater.Tensor">(self, other);
}
Tensor greater(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::greater.Scalar">(self, other);
}
Tensor greater_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::greater_.Tensor">(self, other);
}
Tensor greater_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::greater_.Scalar">(self, other);
}
Tensor greater_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::greater.Tensor">(out, self, other);
}
Tensor greater_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::greater.Scalar">(out, self, other);
}
Tensor greater_equal(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::greater_equal.Tensor">(self, other);
}
Tensor greater_equal(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::greater_equal.Scalar">(self, other);
}
Tensor greater_equal_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::greater_equal_.Tensor">(self, other);
}
Tensor greater_equal_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::greater_equal_.Scalar">(self, other);
}
Tensor greater_equal_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::greater_equal.Tensor">(out, self, other);
}
Tensor greater_equal_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::greater_equal.Scalar">(out, self, other);
}
Tensor not_equal(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::not_equal.Tensor">(self, other);
}
Tensor not_equal(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::not_equal.Scalar">(self, other);
}
Tensor not_equal_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::not_equal_.Tensor">(self, other);
}
Tensor not_equal_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::not_equal_.Scalar">(self, other);
}
Tensor not_equal_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::not_equal.Tensor">(out, self, other);
}
Tensor not_equal_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::not_equal.Scalar">(out, self, other);
}

}  // namespace strata
