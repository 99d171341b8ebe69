#include <strata/kernels/matmul.h>

#include "builtin.h"

namespace strata {

Tensor mm(const Tensor& self, const Tensor& mat2) { return call<"aten::mm">(self, mat2); }
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
             const Scalar& alpha) {
  return call<"aten::addmm">(self, mat1, mat2, beta, alpha);
}
Tensor bmm(const Tensor& self, const Tensor& mat2) { return call<"aten::bmm">(self, mat2); }
Tensor matmul(const Tensor& self, const Tensor& other) { return call<"aten::matmul">(self, other); }
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return call<"aten::linear">(input, weight, bias);
}
Tensor mv(const Tensor& self, const Tensor& vec) { return call<"aten::mv">(self, vec); }
Tensor dot(const Tensor& self, const Tensor& tensor) { return call<"aten::dot">(self, tensor); }
Tensor outer(const Tensor& self, const Tensor& vec2) { return call<"aten::outer">(self, vec2); }

}  // namespace strata
