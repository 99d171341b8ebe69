#include <strata/kernels/reductions.h>

#include "builtin.h"

namespace strata {

Tensor sum(const Tensor& self, std::optional<DType> dtype) {
  return call<"aten::sum">(self, dtype);
}
Tensor sum(const Tensor& self, const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call<"aten::sum.dim_IntList">(self, std::optional(dim.dims), keepdim, dtype);
}
Tensor sum_to_size(const Tensor& self, const Shape& size) {
  return call<"aten::sum_to_size">(self, size);
}
Tensor mean(const Tensor& self, std::optional<DType> dtype) {
  return call<"aten::mean">(self, dtype);
}
Tensor mean(const Tensor& self, const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call<"aten::mean.dim">(self, std::optional(dim.dims), keepdim, dtype);
}
Tensor var(const Tensor& self, const DimList& dim, const Scalar& correction, bool keepdim) {
  return call<"aten::var.correction">(self, std::optional(dim.dims), std::optional(correction),
                                      keepdim);
}
Tensor std(const Tensor& self, const DimList& dim, const Scalar& correction, bool keepdim) {
  return call<"aten::std.correction">(self, std::optional(dim.dims), std::optional(correction),
                                      keepdim);
}
Tensor logsumexp(const Tensor& self, const DimList& dim, bool keepdim) {
  return call<"aten::logsumexp">(self, dim.dims, keepdim);
}

}  // namespace strata
