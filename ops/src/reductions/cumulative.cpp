
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/in_place.h"
#include "families/reduction.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"
#include "support/precision.h"

// Every derivative here is a linear recurrence, whose own derivatives are recurrences again. None
// divides, so zeros among the factors need no care.
namespace strata {
namespace {

TensorSpec scan_spec(const TensorSpec& self, int64_t dim, std::optional<DType> dtype) {
  (void)wrap_dim(dim, self.dim());
  require_arithmetic(self.dtype);
  require_arithmetic(dtype.value_or(self.dtype));
  return {self.shape, total_dtype(self.dtype, dtype)};
}

/// `out[i] = terms[i] + factors[i] * out[i - 1]`, for inexact dtypes. In `reverse` it is the
/// transpose: `out[i] = terms[i] + factors[i + 1] * out[i + 1]`. Undefined `factors` are ones.
Tensor recurrence(const Tensor& terms, const Tensor& factors, int64_t dim, bool reverse) {
  return call<"strata::recurrence">(terms, factors, dim, reverse);
}

TensorSpec recurrence_spec(const TensorSpec& terms, const std::optional<TensorSpec>& factors,
                           int64_t dim) {
  require_inexact(terms.dtype, "terms");
  if (factors) {
    require_same_dtype({"terms", terms}, {"factors", *factors});
    require_shape({"factors", *factors}, terms.shape);
  }
  return scan_spec(terms, dim, std::nullopt);
}

/// `x` moved one place along `dim`, with `first` in the place that this frees.
Tensor shifted(const Tensor& x, int64_t dim, const Scalar& first) {
  if (x.dim() == 0) {
    return full_like(x, first);
  }
  Shape shape = x.sym_sizes();
  shape[wrap_dim(dim, x.dim())] = 1;
  return narrow(cat({new_full(x, shape, first), x}, dim), dim, 0, x.sym_size(dim));
}

auto recurrence_vjp(VjpContext& context, Unused /*terms*/, const Tensor& factors, int64_t dim,
                    bool reverse) {
  return [factors = context.save(factors),
          result = context.needs()[1] ? context.save_result() : Saved(), dim,
          reverse](const Tensor& grad, const Needs& needs) {
    Gradients grads = {recurrence(grad, factors.get(), dim, !reverse), Tensor()};
    if (needs[1]) {
      grads[1] = reverse ? result.get() * shifted(grads[0], dim, 0)
                         : grads[0] * shifted(result.get(), dim, 0);
    }
    return grads;
  };
}

/// What comes before each element, times what the later products make of it. Either can be far out
/// of range while their product is not, so they are float64, as the kernels' running products are.
Tensor running_product_gradient(const Tensor& grad, const Tensor& self, int64_t dim) {
  const Tensor factors = to_double(to(self, grad.dtype()));
  return shifted(cumprod(factors, dim), dim, 1) * recurrence(to_double(grad), factors, dim, true);
}

/// A product is the last of the running ones. `grad` broadcasts against `self`.
Tensor product_gradient(const Tensor& grad, const Tensor& self, int64_t dim) {
  if (self.dim() == 0) {
    return grad;
  }
  const SymInt length = self.sym_size(dim);
  Shape along(self.sym_sizes().size(), 1);
  along[dim] = length;
  const Tensor is_last = view(arange(length, {DType::int64, self.device()}) == length - 1, along);
  return running_product_gradient(expand_as(where(is_last, grad, 0), self), self, dim);
}

/// Defines `cumsum` or `cumprod`, and its in-place form.
OpBuilder<Op> define_scan(Library& lib, std::string_view name) {
  auto functional =
      lib.define(fmt::format("{}(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", name))
          .shape(scan_spec)
          .tag(Tag::autocast_wide)
          .batch(batch_along("dim"));
  const Op pure = functional;
  define_written_form(lib, in_place_schema(pure.schema()), pure)
      .default_kernel([pure](const Tensor& self, int64_t dim, std::optional<DType> dtype) {
        check_destination(self.spec(), scan_spec(self.spec(), dim, dtype), "self");
        return copy_(self, pure.call({self, dim, dtype})[0].as<Tensor>());
      });
  return functional;
}

}  // namespace

void define_cumulative_ops(Builtins& libs) {
  libs.strata.define("recurrence(Tensor terms, Tensor? factors, int dim, bool reverse) -> Tensor")
      .shape(recurrence_spec)
      .vjp(recurrence_vjp)
      .tag(Tag::holomorphic)
      .jvp(from_vjp)
      .batch(batch_along("dim"));

  Library& aten = libs.aten;
  define_scan(aten, "cumsum")
      .vjp([](const Tensor& grad, Unused, int64_t dim) { return recurrence(grad, {}, dim, true); })
      .tag(Tag::linear);
  define_scan(aten, "cumprod").vjp(running_product_gradient).tag(Tag::holomorphic).jvp(from_vjp);

  define_reduction(aten, "prod(Tensor self, *, ScalarType? dtype=None) -> Tensor",
                   {.combine = Combine::multiply,
                    .element_dtype = total_dtype,
                    .over_dims = "aten::prod.dim_int"})
      .tag(Tag::autocast_wide)
      .tag(Tag::holomorphic)
      .vjp([](const Tensor& grad, const Tensor& self) {
        return reshape(product_gradient(grad, flatten(self), 0), self.sym_sizes());
      })
      .jvp(from_vjp);
  define_reduction(aten,
                   "prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? "
                   "dtype=None) -> Tensor",
                   {.combine = Combine::multiply, .element_dtype = total_dtype})
      .tag(Tag::autocast_wide)
      .tag(Tag::holomorphic)
      .vjp([](const Tensor& grad, const Tensor& self, int64_t dim, bool keepdim) {
        return product_gradient(ReducedDims(self.dim(), dim).align(grad, keepdim), self,
                                wrap_dim(dim, self.dim()));
      })
      .jvp(from_vjp);
}

Tensor cumsum(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::cumsum">(self, dim, dtype);
}
Tensor cumprod(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call<"aten::cumprod">(self, dim, dtype);
}
Tensor cumsum_(const Tensor& self, int64_t dim) {
  return call<"aten::cumsum_">(self, dim, std::optional<DType>());
}
Tensor cumprod_(const Tensor& self, int64_t dim) {
  return call<"aten::cumprod_">(self, dim, std::optional<DType>());
}
Tensor prod(const Tensor& self, std::optional<DType> dtype) {
  return call<"aten::prod">(self, dtype);
}
Tensor prod(const Tensor& self, int64_t dim, bool keepdim, std::optional<DType> dtype) {
  return call<"aten::prod.dim_int">(self, dim, keepdim, dtype);
}

}  // namespace strata
