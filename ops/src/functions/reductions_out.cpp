// The `out` forms of reductions and running totals.
#include <strata/kernels/reductions_out.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor sum_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype) {
  return call_out<"aten::sum">(out, self, dtype);
}
Tensor sum_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim,
               std::optional<DType> dtype) {
  return call_out<"aten::sum.dim_IntList">(out, self, dims_or_none(dim), keepdim, dtype);
}
Tensor mean_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype) {
  return call_out<"aten::mean">(out, self, dtype);
}
Tensor mean_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim,
                std::optional<DType> dtype) {
  return call_out<"aten::mean.dim">(out, self, dims_or_none(dim), keepdim, dtype);
}
Tensor prod_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype) {
  return call_out<"aten::prod">(out, self, dtype);
}
Tensor prod_out(const Tensor& out, const Tensor& self, int64_t dim, bool keepdim,
                std::optional<DType> dtype) {
  return call_out<"aten::prod.dim_int">(out, self, dim, keepdim, dtype);
}
Tensor nansum_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim,
                  std::optional<DType> dtype) {
  return call_out<"aten::nansum">(out, self, dims_or_none(dim), keepdim, dtype);
}
Tensor nanmean_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim,
                   std::optional<DType> dtype) {
  return call_out<"aten::nanmean">(out, self, dims_or_none(dim), keepdim, dtype);
}
Tensor var_out(const Tensor& out, const Tensor& self, const DimList& dim, const Scalar& correction,
               bool keepdim) {
  return call_out<"aten::var.correction">(out, self, dims_or_none(dim), correction, keepdim);
}
Tensor std_out(const Tensor& out, const Tensor& self, const DimList& dim, const Scalar& correction,
               bool keepdim) {
  return call_out<"aten::std.correction">(out, self, dims_or_none(dim), correction, keepdim);
}
std::tuple<Tensor, Tensor> var_mean_out(const Tensor& out, const Tensor& mean, const Tensor& self,
                                        const DimList& dim, const Scalar& correction,
                                        bool keepdim) {
  return call_out<"aten::var_mean.correction", std::tuple<Tensor, Tensor>>(
      out, mean, self, dims_or_none(dim), correction, keepdim);
}
std::tuple<Tensor, Tensor> std_mean_out(const Tensor& out, const Tensor& mean, const Tensor& self,
                                        const DimList& dim, const Scalar& correction,
                                        bool keepdim) {
  return call_out<"aten::std_mean.correction", std::tuple<Tensor, Tensor>>(
      out, mean, self, dims_or_none(dim), correction, keepdim);
}
Tensor logsumexp_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim) {
  return call_out<"aten::logsumexp">(out, self, dim.dims, keepdim);
}
Tensor count_nonzero_out(const Tensor& out, const Tensor& self, const DimList& dim) {
  return call_out<"aten::count_nonzero.dim_IntList">(out, self, dim.dims);
}
Tensor linalg_vector_norm_out(const Tensor& out, const Tensor& self, const Scalar& ord,
                              const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call_out<"aten::linalg_vector_norm">(out, self, ord, dims_or_none(dim), keepdim, dtype);
}
Tensor amax_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim) {
  return call_out<"aten::amax">(out, self, dim.dims, keepdim);
}
Tensor amin_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim) {
  return call_out<"aten::amin">(out, self, dim.dims, keepdim);
}
std::tuple<Tensor, Tensor> aminmax_out(const Tensor& min, const Tensor& max, const Tensor& self,
                                       std::optional<int64_t> dim, bool keepdim) {
  return call_out<"aten::aminmax", std::tuple<Tensor, Tensor>>(min, max, self, dim, keepdim);
}
Tensor max_out(const Tensor& out, const Tensor& self) { return call_out<"aten::max">(out, self); }
Tensor min_out(const Tensor& out, const Tensor& self) { return call_out<"aten::min">(out, self); }
std::tuple<Tensor, Tensor> max_out(const Tensor& values, const Tensor& indices, const Tensor& self,
                                   int64_t dim, bool keepdim) {
  return call_out<"aten::max.dim", std::tuple<Tensor, Tensor>>(values, indices, self, dim, keepdim);
}
std::tuple<Tensor, Tensor> min_out(const Tensor& values, const Tensor& indices, const Tensor& self,
                                   int64_t dim, bool keepdim) {
  return call_out<"aten::min.dim", std::tuple<Tensor, Tensor>>(values, indices, self, dim, keepdim);
}
Tensor argmax_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return call_out<"aten::argmax">(out, self, dim, keepdim);
}
Tensor argmin_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return call_out<"aten::argmin">(out, self, dim, keepdim);
}
Tensor all_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim) {
  return call_out<"aten::all.dims">(out, self, dims_or_none(dim), keepdim);
}
Tensor any_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim) {
  return call_out<"aten::any.dims">(out, self, dims_or_none(dim), keepdim);
}
Tensor median_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::median">(out, self);
}
std::tuple<Tensor, Tensor> median_out(const Tensor& values, const Tensor& indices,
                                      const Tensor& self, int64_t dim, bool keepdim) {
  return call_out<"aten::median.dim", std::tuple<Tensor, Tensor>>(values, indices, self, dim,
                                                                  keepdim);
}
Tensor nanmedian_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::nanmedian">(out, self);
}
std::tuple<Tensor, Tensor> nanmedian_out(const Tensor& values, const Tensor& indices,
                                         const Tensor& self, int64_t dim, bool keepdim) {
  return call_out<"aten::nanmedian.dim", std::tuple<Tensor, Tensor>>(values, indices, self, dim,
                                                                     keepdim);
}
std::tuple<Tensor, Tensor> kthvalue_out(const Tensor& values, const Tensor& indices,
                                        const Tensor& self, SymInt k, int64_t dim, bool keepdim) {
  return call_out<"aten::kthvalue", std::tuple<Tensor, Tensor>>(values, indices, self, k, dim,
                                                                keepdim);
}
Tensor quantile_out(const Tensor& out, const Tensor& self, const Tensor& q,
                    std::optional<int64_t> dim, bool keepdim, std::string_view interpolation) {
  return call_out<"aten::quantile">(out, self, q, dim, keepdim, interpolation);
}
Tensor quantile_out(const Tensor& out, const Tensor& self, double q, std::optional<int64_t> dim,
                    bool keepdim, std::string_view interpolation) {
  return call_out<"aten::quantile.scalar">(out, self, q, dim, keepdim, interpolation);
}
Tensor nanquantile_out(const Tensor& out, const Tensor& self, const Tensor& q,
                       std::optional<int64_t> dim, bool keepdim, std::string_view interpolation) {
  return call_out<"aten::nanquantile">(out, self, q, dim, keepdim, interpolation);
}
Tensor nanquantile_out(const Tensor& out, const Tensor& self, double q, std::optional<int64_t> dim,
                       bool keepdim, std::string_view interpolation) {
  return call_out<"aten::nanquantile.scalar">(out, self, q, dim, keepdim, interpolation);
}
Tensor cumsum_out(const Tensor& out, const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call_out<"aten::cumsum">(out, self, dim, dtype);
}
Tensor cumprod_out(const Tensor& out, const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call_out<"aten::cumprod">(out, self, dim, dtype);
}
std::tuple<Tensor, Tensor> cummax_out(const Tensor& values, const Tensor& indices,
                                      const Tensor& self, int64_t dim) {
  return call_out<"aten::cummax", std::tuple<Tensor, Tensor>>(values, indices, self, dim);
}
std::tuple<Tensor, Tensor> cummin_out(const Tensor& values, const Tensor& indices,
                                      const Tensor& self, int64_t dim) {
  return call_out<"aten::cummin", std::tuple<Tensor, Tensor>>(values, indices, self, dim);
}
Tensor logcumsumexp_out(const Tensor& out, const Tensor& self, int64_t dim) {
  return call_out<"aten::logcumsumexp">(out, self, dim);
}

}  // namespace strata
