// The C++ functions of products, norms and distances.
#include <strata/kernels/matmul.h>
#include <strata/kernels/norms.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor frobenius_norm(const Tensor& self, const DimList& dim, bool keepdim) {
  return call_boxed<"aten::frobenius_norm.dim">(self, dim.dims, keepdim);
}
Tensor frobenius_norm_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim) {
  return call_out<"aten::frobenius_norm.dim">(out, self, dim.dims, keepdim);
}
Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return call_boxed<"aten::renorm">(self, p, dim, maxnorm);
}
Tensor renorm_(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return call_boxed<"aten::renorm_">(self, p, dim, maxnorm);
}
Tensor weight_norm(const Tensor& v, const Tensor& g, int64_t dim) {
  return call_boxed<"aten::_weight_norm">(v, g, dim);
}
Tensor dist(const Tensor& self, const Tensor& other, const Scalar& p) {
  return call_boxed<"aten::dist">(self, other, p);
}
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  return call_boxed<"aten::pairwise_distance">(x1, x2, p, eps, keepdim);
}
Tensor norm(const Tensor& self, const Scalar& p, const DimList& dim, bool keepdim,
            std::optional<DType> dtype) {
  return dtype ? call_boxed<"aten::norm.ScalarOpt_dim_dtype">(self, p, dim.dims, keepdim, *dtype)
               : call_boxed<"aten::norm.ScalarOpt_dim">(self, p, dim.dims, keepdim);
}
Tensor norm_out(const Tensor& out, const Tensor& self, const Scalar& p, const DimList& dim,
                bool keepdim, std::optional<DType> dtype) {
  return dtype ? call_out<"aten::norm.ScalarOpt_dim_dtype">(out, self, p, dim.dims, keepdim, *dtype)
               : call_out<"aten::norm.ScalarOpt_dim">(out, self, p, dim.dims, keepdim);
}
Tensor linalg_matrix_norm(const Tensor& self, const NormOrder& ord, const Dims& dim, bool keepdim,
                          std::optional<DType> dtype) {
  return ord.number ? call_boxed<"aten::linalg_matrix_norm">(self, *ord.number, dim, keepdim, dtype)
                    : call_boxed<"aten::linalg_matrix_norm.str_ord">(self, ord.name.value_or("fro"),
                                                                     dim, keepdim, dtype);
}
Tensor linalg_norm(const Tensor& self, const NormOrder& ord, const DimList& dim, bool keepdim,
                   std::optional<DType> dtype) {
  return ord.name
             ? call_boxed<"aten::linalg_norm.ord_str">(self, *ord.name, dims_or_none(dim), keepdim,
                                                       dtype)
             : call_boxed<"aten::linalg_norm">(self, ord.number, dims_or_none(dim), keepdim, dtype);
}
Tensor linalg_matrix_norm_out(const Tensor& out, const Tensor& self, const NormOrder& ord,
                              const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return ord.number
             ? call_out<"aten::linalg_matrix_norm">(out, self, *ord.number, dim, keepdim, dtype)
             : call_out<"aten::linalg_matrix_norm.str_ord">(out, self, ord.name.value_or("fro"),
                                                            dim, keepdim, dtype);
}
Tensor linalg_norm_out(const Tensor& out, const Tensor& self, const NormOrder& ord,
                       const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return ord.name ? call_out<"aten::linalg_norm.ord_str">(out, self, *ord.name, dims_or_none(dim),
                                                          keepdim, dtype)
                  : call_out<"aten::linalg_norm">(out, self, ord.number, dims_or_none(dim), keepdim,
                                                  dtype);
}
Tensor addmm_(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
              const Scalar& alpha) {
  return call_boxed<"aten::addmm_">(self, mat1, mat2, beta, alpha);
}
Tensor baddbmm_(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
                const Scalar& alpha) {
  return call_boxed<"aten::baddbmm_">(self, batch1, batch2, beta, alpha);
}
Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
              const Scalar& alpha) {
  return call_boxed<"aten::addbmm">(self, batch1, batch2, beta, alpha);
}
Tensor addbmm_(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
               const Scalar& alpha) {
  return call_boxed<"aten::addbmm_">(self, batch1, batch2, beta, alpha);
}
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const Tensor& bias) {
  return call_boxed<"aten::bilinear">(input1, input2, weight, bias);
}
Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta,
             const Scalar& alpha) {
  return call_boxed<"aten::addmv">(self, mat, vec, beta, alpha);
}
Tensor addmv_(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta,
              const Scalar& alpha) {
  return call_boxed<"aten::addmv_">(self, mat, vec, beta, alpha);
}
Tensor inner(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::inner">(self, other);
}
Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  return call_boxed<"aten::linalg_vecdot">(x, y, dim);
}
Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
            const Scalar& alpha) {
  return call_boxed<"aten::addr">(self, vec1, vec2, beta, alpha);
}
Tensor addr_(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
             const Scalar& alpha) {
  return call_boxed<"aten::addr_">(self, vec1, vec2, beta, alpha);
}
Tensor linalg_multi_dot(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::linalg_multi_dot">(tensors);
}
Tensor linalg_cross(const Tensor& self, const Tensor& other, int64_t dim) {
  return call_boxed<"aten::linalg_cross">(self, other, dim);
}
Tensor cross(const Tensor& self, const Tensor& other, std::optional<int64_t> dim) {
  return call_boxed<"aten::cross">(self, other, dim);
}
Tensor trace(const Tensor& self) { return call_boxed<"aten::trace">(self); }

}  // namespace strata
