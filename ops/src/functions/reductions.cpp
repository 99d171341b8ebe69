// The C++ functions of reductions and order statistics.
#include <strata/kernels/reductions.h>
#include <strata/kernels/sorting.h>

#include "functions/boxed_call.h"

namespace strata {

std::tuple<Tensor, Tensor> aminmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return call_boxed<"aten::aminmax", std::tuple<Tensor, Tensor>>(self, dim, keepdim);
}
Tensor nansum(const Tensor& self, const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call_boxed<"aten::nansum">(self, dims_or_none(dim), keepdim, dtype);
}
Tensor nanmean(const Tensor& self, const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call_boxed<"aten::nanmean">(self, dims_or_none(dim), keepdim, dtype);
}
Tensor count_nonzero(const Tensor& self, const DimList& dim) {
  return call_boxed<"aten::count_nonzero.dim_IntList">(self, dim.dims);
}
Tensor msort(const Tensor& self) { return call_boxed<"aten::msort">(self); }
Tensor nanmedian(const Tensor& self) { return call_boxed<"aten::nanmedian">(self); }
std::tuple<Tensor, Tensor> nanmedian(const Tensor& self, int64_t dim, bool keepdim) {
  return call_boxed<"aten::nanmedian.dim", std::tuple<Tensor, Tensor>>(self, dim, keepdim);
}
Tensor quantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return call_boxed<"aten::quantile">(self, q, dim, keepdim, interpolation);
}
Tensor quantile(const Tensor& self, double q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return call_boxed<"aten::quantile.scalar">(self, q, dim, keepdim, interpolation);
}
Tensor nanquantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return call_boxed<"aten::nanquantile">(self, q, dim, keepdim, interpolation);
}
Tensor nanquantile(const Tensor& self, double q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return call_boxed<"aten::nanquantile.scalar">(self, q, dim, keepdim, interpolation);
}
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool assume_unique, bool invert) {
  return call_boxed<"aten::isin.Tensor_Tensor">(elements, test_elements, assume_unique, invert);
}
Tensor isin(const Tensor& elements, const Scalar& test_element, bool assume_unique, bool invert) {
  return call_boxed<"aten::isin.Tensor_Scalar">(elements, test_element, assume_unique, invert);
}
Tensor isin(const Scalar& element, const Tensor& test_elements, bool assume_unique, bool invert) {
  return call_boxed<"aten::isin.Scalar_Tensor">(element, test_elements, assume_unique, invert);
}
Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32, bool right) {
  return call_boxed<"aten::bucketize.Tensor">(self, boundaries, out_int32, right);
}
Tensor bucketize(const Scalar& self, const Tensor& boundaries, bool out_int32, bool right) {
  return call_boxed<"aten::bucketize.Scalar">(self, boundaries, out_int32, right);
}
Tensor histc(const Tensor& self, int64_t bins, const Scalar& min, const Scalar& max) {
  return call_boxed<"aten::histc">(self, bins, min, max);
}
std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self, bool return_inverse,
                                                      bool return_counts,
                                                      std::optional<int64_t> dim) {
  return call_boxed<"aten::unique_consecutive", std::tuple<Tensor, Tensor, Tensor>>(
      self, return_inverse, return_counts, dim);
}

}  // namespace strata
