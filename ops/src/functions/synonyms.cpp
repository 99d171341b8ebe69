// The C++ functions of synonyms.
#include <strata/kernels/synonyms.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor absolute(const Tensor& self) { return call_boxed<"aten::absolute">(self); }
Tensor absolute_(const Tensor& self) { return call_boxed<"aten::absolute_">(self); }
Tensor absolute_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::absolute">(out, self);
}
Tensor negative(const Tensor& self) { return call_boxed<"aten::negative">(self); }
Tensor negative_(const Tensor& self) { return call_boxed<"aten::negative_">(self); }
Tensor negative_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::negative">(out, self);
}
Tensor fix(const Tensor& self) { return call_boxed<"aten::fix">(self); }
Tensor fix_(const Tensor& self) { return call_boxed<"aten::fix_">(self); }
Tensor fix_out(const Tensor& out, const Tensor& self) { return call_out<"aten::fix">(out, self); }
Tensor clip(const Tensor& self, const Tensor& min, const Tensor& max) {
  return call_boxed<"aten::clip.Tensor">(self, min, max);
}
Tensor clip(const Tensor& self, const std::optional<Scalar>& min,
            const std::optional<Scalar>& max) {
  return call_boxed<"aten::clip">(self, min, max);
}
Tensor clip_(const Tensor& self, const Tensor& min, const Tensor& max) {
  return call_boxed<"aten::clip_.Tensor">(self, min, max);
}
Tensor clip_(const Tensor& self, const std::optional<Scalar>& min,
             const std::optional<Scalar>& max) {
  return call_boxed<"aten::clip_">(self, min, max);
}
Tensor clip_out(const Tensor& out, const Tensor& self, const Tensor& min, const Tensor& max) {
  return call_out<"aten::clip.Tensor">(out, self, min, max);
}
Tensor clip_out(const Tensor& out, const Tensor& self, const std::optional<Scalar>& min,
                const std::optional<Scalar>& max) {
  return call_out<"aten::clip">(out, self, min, max);
}
Tensor true_divide(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::true_divide.Tensor">(self, other);
}
Tensor true_divide(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::true_divide.Scalar">(self, other);
}
Tensor true_divide_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::true_divide_.Tensor">(self, other);
}
Tensor true_divide_(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::true_divide_.Scalar">(self, other);
}
Tensor true_divide_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::true_divide.Tensor">(out, self, other);
}
Tensor true_divide_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::true_divide.Scalar">(out, self, other);
}
Tensor arcsin(const Tensor& self) { return call_boxed<"aten::arcsin">(self); }
Tensor arcsin_(const Tensor& self) { return call_boxed<"aten::arcsin_">(self); }
Tensor arcsin_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::arcsin">(out, self);
}
Tensor arccos(const Tensor& self) { return call_boxed<"aten::arccos">(self); }
Tensor arccos_(const Tensor& self) { return call_boxed<"aten::arccos_">(self); }
Tensor arccos_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::arccos">(out, self);
}
Tensor arctan(const Tensor& self) { return call_boxed<"aten::arctan">(self); }
Tensor arctan_(const Tensor& self) { return call_boxed<"aten::arctan_">(self); }
Tensor arctan_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::arctan">(out, self);
}
Tensor arctan2(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::arctan2">(self, other);
}
Tensor arctan2_(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::arctan2_">(self, other);
}
Tensor arctan2_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::arctan2">(out, self, other);
}
Tensor arcsinh(const Tensor& self) { return call_boxed<"aten::arcsinh">(self); }
Tensor arcsinh_(const Tensor& self) { return call_boxed<"aten::arcsinh_">(self); }
Tensor arcsinh_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::arcsinh">(out, self);
}
Tensor arccosh(const Tensor& self) { return call_boxed<"aten::arccosh">(self); }
Tensor arccosh_(const Tensor& self) { return call_boxed<"aten::arccosh_">(self); }
Tensor arccosh_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::arccosh">(out, self);
}
Tensor arctanh(const Tensor& self) { return call_boxed<"aten::arctanh">(self); }
Tensor arctanh_(const Tensor& self) { return call_boxed<"aten::arctanh_">(self); }
Tensor arctanh_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::arctanh">(out, self);
}
Tensor concat(const std::vector<Tensor>& tensors, int64_t dim) {
  return call_boxed<"aten::concat">(tensors, dim);
}
Tensor concatenate(const std::vector<Tensor>& tensors, int64_t dim) {
  return call_boxed<"aten::concatenate">(tensors, dim);
}
Tensor row_stack(const std::vector<Tensor>& tensors) {
  return call_boxed<"aten::row_stack">(tensors);
}
Tensor moveaxis(const Tensor& self, int64_t source, int64_t destination) {
  return call_boxed<"aten::moveaxis.int">(self, source, destination);
}
Tensor moveaxis(const Tensor& self, const Dims& source, const Dims& destination) {
  return call_boxed<"aten::moveaxis.intlist">(self, source, destination);
}
Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1) {
  return call_boxed<"aten::swapaxes">(self, axis0, axis1);
}
Tensor swapaxes_(const Tensor& self, int64_t axis0, int64_t axis1) {
  return call_boxed<"aten::swapaxes_">(self, axis0, axis1);
}
Tensor swapdims(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call_boxed<"aten::swapdims">(self, dim0, dim1);
}
Tensor swapdims_(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call_boxed<"aten::swapdims_">(self, dim0, dim1);
}
Tensor argwhere(const Tensor& self) { return call_boxed<"aten::argwhere">(self); }
Tensor ger(const Tensor& self, const Tensor& vec2) { return call_boxed<"aten::ger">(self, vec2); }
Tensor linalg_matmul(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::linalg_matmul">(self, other);
}
Tensor linalg_diagonal(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return call_boxed<"aten::linalg_diagonal">(self, offset, dim1, dim2);
}
Tensor nll_loss2d(const Tensor& self, const Tensor& target, const Tensor& weight,
                  Reduction reduction, SymInt ignore_index) {
  return call_boxed<"aten::nll_loss2d">(self, target, weight, reduction, ignore_index);
}
Tensor nll_loss_nd(const Tensor& self, const Tensor& target, const Tensor& weight,
                   Reduction reduction, SymInt ignore_index) {
  return call_boxed<"aten::nll_loss_nd">(self, target, weight, reduction, ignore_index);
}
Tensor positive(const Tensor& self) { return call_boxed<"aten::positive">(self); }
Tensor special_digamma(const Tensor& self) { return call_boxed<"aten::special_digamma">(self); }
Tensor special_digamma_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_digamma">(out, self);
}
Tensor special_erf(const Tensor& self) { return call_boxed<"aten::special_erf">(self); }
Tensor special_erf_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_erf">(out, self);
}
Tensor special_erfc(const Tensor& self) { return call_boxed<"aten::special_erfc">(self); }
Tensor special_erfc_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_erfc">(out, self);
}
Tensor special_erfinv(const Tensor& self) { return call_boxed<"aten::special_erfinv">(self); }
Tensor special_erfinv_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_erfinv">(out, self);
}
Tensor special_exp2(const Tensor& self) { return call_boxed<"aten::special_exp2">(self); }
Tensor special_exp2_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_exp2">(out, self);
}
Tensor special_expit(const Tensor& self) { return call_boxed<"aten::special_expit">(self); }
Tensor special_expit_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_expit">(out, self);
}
Tensor special_expm1(const Tensor& self) { return call_boxed<"aten::special_expm1">(self); }
Tensor special_expm1_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_expm1">(out, self);
}
Tensor special_gammaln(const Tensor& self) { return call_boxed<"aten::special_gammaln">(self); }
Tensor special_gammaln_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_gammaln">(out, self);
}
Tensor special_log1p(const Tensor& self) { return call_boxed<"aten::special_log1p">(self); }
Tensor special_log1p_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_log1p">(out, self);
}
Tensor special_logit(const Tensor& self, std::optional<double> eps) {
  return call_boxed<"aten::special_logit">(self, eps);
}
Tensor special_logit_out(const Tensor& out, const Tensor& self, std::optional<double> eps) {
  return call_out<"aten::special_logit">(out, self, eps);
}
Tensor special_polygamma(int64_t n, const Tensor& self) {
  return call_boxed<"aten::special_polygamma">(n, self);
}
Tensor special_polygamma_out(const Tensor& out, int64_t n, const Tensor& self) {
  return call_out<"aten::special_polygamma">(out, n, self);
}
Tensor special_psi(const Tensor& self) { return call_boxed<"aten::special_psi">(self); }
Tensor special_psi_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_psi">(out, self);
}
Tensor special_sinc(const Tensor& self) { return call_boxed<"aten::special_sinc">(self); }
Tensor special_sinc_out(const Tensor& out, const Tensor& self) {
  return call_out<"aten::special_sinc">(out, self);
}
Tensor special_xlogy(const Tensor& self, const Tensor& other) {
  return call_boxed<"aten::special_xlogy">(self, other);
}
Tensor special_xlogy(const Tensor& self, const Scalar& other) {
  return call_boxed<"aten::special_xlogy.other_scalar">(self, other);
}
Tensor special_xlogy(const Scalar& self, const Tensor& other) {
  return call_boxed<"aten::special_xlogy.self_scalar">(self, other);
}
Tensor special_xlogy_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out<"aten::special_xlogy">(out, self, other);
}
Tensor special_xlogy_out(const Tensor& out, const Tensor& self, const Scalar& other) {
  return call_out<"aten::special_xlogy.other_scalar">(out, self, other);
}
Tensor special_xlogy_out(const Tensor& out, const Scalar& self, const Tensor& other) {
  return call_out<"aten::special_xlogy.self_scalar">(out, self, other);
}
Tensor special_logsumexp(const Tensor& self, const DimList& dim, bool keepdim) {
  return call_boxed<"aten::special_logsumexp">(self, dim.dims, keepdim);
}
Tensor special_logsumexp_out(const Tensor& out, const Tensor& self, const DimList& dim,
                             bool keepdim) {
  return call_out<"aten::special_logsumexp">(out, self, dim.dims, keepdim);
}
Tensor special_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call_boxed<"aten::special_softmax">(self, dim, dtype);
}
Tensor special_log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call_boxed<"aten::special_log_softmax">(self, dim, dtype);
}

}  // namespace strata
