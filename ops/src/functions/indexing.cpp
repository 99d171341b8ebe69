// The C++ functions of indexing operators.
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/embedding.h>
#include <strata/kernels/indexing.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor index_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  const Scalar& alpha) {
  return call_boxed<"aten::index_add_">(self, dim, index, source, alpha);
}
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  return call_boxed<"aten::index_fill.int_Tensor">(self, dim, index, value);
}
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return call_boxed<"aten::index_fill.int_Scalar">(self, dim, index, value);
}
Tensor index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  return call_boxed<"aten::index_fill_.int_Tensor">(self, dim, index, value);
}
Tensor index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return call_boxed<"aten::index_fill_.int_Scalar">(self, dim, index, value);
}
Tensor index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self) {
  return call_boxed<"aten::index_reduce">(self, dim, index, source, reduce, include_self);
}
Tensor index_reduce_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                     std::string_view reduce, bool include_self) {
  return call_boxed<"aten::index_reduce_">(self, dim, index, source, reduce, include_self);
}
Tensor take(const Tensor& self, const Tensor& index) {
  return call_boxed<"aten::take">(self, index);
}
Tensor put(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  return call_boxed<"aten::put">(self, index, source, accumulate);
}
Tensor put_(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  return call_boxed<"aten::put_">(self, index, source, accumulate);
}
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
               std::string_view reduce) {
  return call_boxed<"aten::scatter.reduce">(self, dim, index, src, reduce);
}
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
               std::string_view reduce) {
  return call_boxed<"aten::scatter.value_reduce">(self, dim, index, value, reduce);
}
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                std::string_view reduce) {
  return call_boxed<"aten::scatter_.reduce">(self, dim, index, src, reduce);
}
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                std::string_view reduce) {
  return call_boxed<"aten::scatter_.value_reduce">(self, dim, index, value, reduce);
}
std::vector<Tensor> nonzero_numpy(const Tensor& self) {
  return call_boxed<"aten::nonzero_numpy", std::vector<Tensor>>(self);
}
std::vector<Tensor> where(const Tensor& condition) {
  return call_boxed<"aten::where", std::vector<Tensor>>(condition);
}
Tensor nonzero_static(const Tensor& self, SymInt size, int64_t fill_value) {
  return call_boxed<"aten::nonzero_static">(self, size, fill_value);
}
Tensor embedding_renorm_(const Tensor& self, const Tensor& indices, double max_norm,
                         double norm_type) {
  return call_boxed<"aten::embedding_renorm_">(self, indices, max_norm, norm_type);
}

}  // namespace strata
