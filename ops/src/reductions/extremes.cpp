#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/reduction.h"
#include "support/precision.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;

DType bool_dtype(DType /*self*/, std::optional<DType> /*dtype*/) { return DType::boolean; }
DType truth_dtype(DType self, std::optional<DType> /*dtype*/) {
  return self == DType::uint8 ? DType::uint8 : DType::boolean;
}

Tensor share_among_ties(const Tensor& grad, const Result& extreme, const Tensor& self,
                        const Dims& dim, bool keepdim) {
  const ReducedDims dims(self.dim(), dim);
  const Tensor chosen = (self == dims.align(extreme, keepdim)) | isnan(self);
  const Tensor share = dims.align(widen(grad), keepdim) / sum(chosen, dim, true);
  return where(chosen, round_to(share, grad.dtype()), 0);
}

Tensor send_to_index(std::span<const Tensor> grads, const ResultAt<1>& indices,
                     const TensorSpec& self, int64_t dim, bool keepdim) {
  if (self.dim() == 0) {
    return grads[0];
  }
  dim = wrap_dim(dim, self.dim());
  const ReducedDims dims(self.dim(), dim);
  Shape along(self.shape.size(), 1);
  along[dim] = self.shape[dim];
  const Tensor positions = view(arange(self.shape[dim], {DType::int64, indices.device()}), along);
  return where(positions == dims.align(indices, keepdim), dims.align(grads[0], keepdim), 0);
}

/// Defines `amax`, `max`, `max.dim` and `argmax`, or their counterparts for the minimum.
void define_extreme(Library& aten, std::string_view name, Combine which) {
  const auto over_dims =
      define_reduction(
          aten, fmt::format("a{}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", name),
          {.combine = which, .needs_elements = true})
          .vjp(share_among_ties)
          .jvp(from_vjp)
          .typed<Tensor(const Tensor&, const Dims&, bool)>();

  aten.define(fmt::format("{}(Tensor self) -> Tensor", name))
      .tag(Tag::reduction)
      .composite([over_dims](const Tensor& self) { return over_dims(self, {}, false); });

  define_reduction(
      aten,
      fmt::format(
          "{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
          name),
      {.combine = which, .finish = Finish::value_and_index, .needs_elements = true})
      .vjp(send_to_index)
      .jvp(from_vjp);

  define_reduction(
      aten, fmt::format("arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", name),
      {.combine = which, .finish = Finish::index, .needs_elements = true})
      .tag(Tag::non_differentiable);
}

/// Defines the overloads of `any`, which is the maximum of bools, or of `all`, the minimum.
void define_truth(Library& aten, std::string_view name, Combine which) {
  const auto over_dims =
      define_reduction(
          aten,
          fmt::format("{}.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", name),
          {.combine = which,
           .element_dtype = bool_dtype,
           .value_dtype = truth_dtype,
           .empty_dims = EmptyDims::mean_none})
          .tag(Tag::non_differentiable)
          .typed<Tensor(const Tensor&, const std::optional<Dims>&, bool)>();

  aten.define(fmt::format("{}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", name))
      .tag(Tag::reduction)
      .composite([over_dims](const Tensor& self, int64_t dim, bool keepdim) {
        return over_dims(self, Dims{dim}, keepdim);
      });
  aten.define(fmt::format("{}(Tensor self) -> Tensor", name))
      .tag(Tag::reduction)
      .composite([over_dims](const Tensor& self) { return over_dims(self, std::nullopt, false); });
}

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

void define_extreme_ops(Builtins& libs) {
  define_extreme(libs.aten, "max", Combine::max);
  define_extreme(libs.aten, "min", Combine::min);
  define_truth(libs.aten, "any", Combine::max);
  define_truth(libs.aten, "all", Combine::min);
}

}  // namespace strata
