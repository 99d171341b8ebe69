#include <strata/kernels/reductions.h>

#include "builtin.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;

/// To `all.dims` and `any.dims`, an empty list means no dimensions.
std::optional<Dims> unless_empty(const Dims& dims) {
  return dims.empty() ? std::nullopt : std::optional(dims);
}

}  // namespace

Tensor amax(const Tensor& self, const DimList& dim, bool keepdim) {
  return call<"aten::amax">(self, dim.dims, keepdim);
}
Tensor amin(const Tensor& self, const DimList& dim, bool keepdim) {
  return call<"aten::amin">(self, dim.dims, keepdim);
}
Tensor max(const Tensor& self) { return call<"aten::max">(self); }
Tensor min(const Tensor& self) { return call<"aten::min">(self); }
TensorPair max(const Tensor& self, int64_t dim, bool keepdim) {
  return call<"aten::max.dim", TensorPair>(self, dim, keepdim);
}
TensorPair min(const Tensor& self, int64_t dim, bool keepdim) {
  return call<"aten::min.dim", TensorPair>(self, dim, keepdim);
}
Tensor argmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return call<"aten::argmax">(self, dim, keepdim);
}
Tensor argmin(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return call<"aten::argmin">(self, dim, keepdim);
}
Tensor all(const Tensor& self, const DimList& dim, bool keepdim) {
  return call<"aten::all.dims">(self, unless_empty(dim.dims), keepdim);
}
Tensor any(const Tensor& self, const DimList& dim, bool keepdim) {
  return call<"aten::any.dims">(self, unless_empty(dim.dims), keepdim);
}

}  // namespace strata
