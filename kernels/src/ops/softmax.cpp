#include <strata/kernels/softmax.h>

#include "builtin.h"

namespace strata {

Tensor softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::softmax.int">(self, dim, dtype);
}
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::log_softmax.int">(self, dim, dtype);
}

}  // namespace strata
