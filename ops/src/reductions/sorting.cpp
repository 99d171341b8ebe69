
#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <string>

#include "builtin.h"
#include "families/view.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;
using SpecPair = std::tuple<TensorSpec, TensorSpec>;
using Side = std::optional<std::string>;

SpecPair sort_spec(const TensorSpec& self, int64_t dim) {
  require_real(self.dtype, "self");
  require_arithmetic(self.dtype);
  (void)wrap_dim(dim, self.dim());
  return {{self.shape, self.dtype}, {self.shape, DType::int64}};
}

SpecPair topk_spec(const TensorSpec& self, SymInt k, int64_t dim) {
  require_real(self.dtype, "self");
  require_arithmetic(self.dtype);
  dim = wrap_dim(dim, self.dim());
  const SymInt size = self.dim() == 0 ? 1 : self.shape[dim];
  if (!expect(k >= 0) || !expect(k <= size)) {
    throw ValueError("argument 'k' is {}, but must be from 0 to {}, the size of dim {} of shape {}",
                     k, size, dim, self.shape);
  }
  Shape shape = self.shape;
  if (self.dim() > 0) {
    shape[dim] = k;
  }
  return {{shape, self.dtype}, {shape, DType::int64}};
}

Tensor unsort_gradient(const Tensor& grad, const Tensor& indices, const TensorSpec& self,
                       int64_t dim) {
  return scatter(expanded_zeros(grad, self.shape), dim, indices, grad);
}

BatchResult topk_batch(const BatchCall& call) {
  const Tensor self = batch_first(call, 0);
  if (self.dim() == 1) {  // An example of rank 0 gives its element, even if `k` is 0.
    return {{clone(self), new_zeros(self, self.sym_sizes(), DType::int64)}};
  }
  return batch_along("dim")(call);
}

void check_side(bool right, const Side& side) {
  if (side && side != "left" && side != "right") {
    throw ValueError("argument 'side' is '{}', but must be left or right", *side);
  }
  if (right && side == "left") {
    throw ValueError("argument 'right' is true, but 'side' is left; give only one of them");
  }
}

TensorSpec searchsorted_spec(const TensorSpec& sequence, const TensorSpec& self, bool out_int32,
                             bool right, const Side& side,
                             const std::optional<TensorSpec>& sorter) {
  require_arithmetic(sequence.dtype);
  require_real(sequence.dtype, "sorted_sequence");
  require_real(self.dtype, "self");
  require_arithmetic(self.dtype);
  check_side(right, side);
  const auto rows_of = [](const TensorSpec& x) {
    return Shape(x.shape.begin(), x.shape.end() - 1);
  };
  if (sequence.dim() == 0 ||
      (sequence.dim() > 1 &&
       (self.dim() != sequence.dim() || !expect_equal(rows_of(sequence), rows_of(self))))) {
    throw ShapeError(
        "argument 'sorted_sequence' has shape {}, but must be a vector, or differ from 'self', of "
        "shape {}, in its last dimension only",
        sequence.shape, self.shape);
  }
  if (sorter) {
    require_shape({"sorter", *sorter}, sequence.shape);
    if (sorter->dtype != DType::int64) {
      throw TypeError("argument 'sorter' is {}, but must be int64", sorter->dtype);
    }
  }
  if (out_int32 && !expect(sequence.shape.back() <= INT32_MAX)) {
    throw ValueError("argument 'out_int32' is true, but 'sorted_sequence' has rows of {} elements",
                     sequence.shape.back());
  }
  return {self.shape, out_int32 ? DType::int32 : DType::int64};
}

BatchResult searchsorted_batch(const BatchCall& call) {
  const TensorSpec sequence = example_spec(call, 0);
  const TensorSpec self = example_spec(call, 1);
  // A batch would give a value of rank 0 more weight in promotion.
  const DType dtype = promoted_dtype(sequence, self);
  const Tensor sought = to(batch_first(call, 1), dtype);
  const bool is_shared = sequence.dim() == 1 && !call.dim_of(0) && !call.dim_of(5);
  Values args(call.args.begin(), call.args.end());
  args[0] = to(is_shared ? args[0].as<Tensor>() : batch_first(call, 0), dtype);
  args[1] = sequence.dim() == 1 ? reshape(sought, {call.batch_size, self.numel()}) : sought;
  if (!is_shared && args[5].is_tensor()) {
    args[5] = batch_first(call, 5);
  }
  return {{view(call.op.call(args)[0].as<Tensor>(), sought.sym_sizes())}};
}

Tensor search_for_number(const Tensor& sequence, const Scalar& self, bool out_int32, bool right,
                         const Side& side, const Tensor& sorter) {
  DType dtype = promoted_dtype(sequence.spec(), self);
  if (!self.fits(dtype)) {
    dtype = is_floating(dtype) ? DType::float64 : DType::int64;
  }
  return call<"aten::searchsorted.Tensor">(to(sequence, dtype),
                                           scalar_tensor(self, {dtype, sequence.device()}),
                                           out_int32, right, side, sorter);
}

}  // namespace

void define_sorting_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define(
         "sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)")
      .shape(sort_spec)
      .vjp([](std::span<const Tensor> grads, const ResultAt<1>& indices, const TensorSpec& self,
              int64_t dim) { return unsort_gradient(grads[0], indices, self, dim); })
      .jvp(from_vjp)
      .batch(batch_along("dim"));
  lib.define(
         "sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor "
         "values, Tensor indices)")
      .composite([](const Tensor& self, std::optional<bool> /*stable*/, int64_t dim,
                    bool descending) { return sort(self, dim, descending); });
  lib.define("argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor")
      .composite([](const Tensor& self, int64_t dim, bool descending) {
        return std::get<1>(sort(self, dim, descending));
      });
  lib.define(
         "argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor")
      .composite([](const Tensor& self, bool /*stable*/, int64_t dim, bool descending) {
        return argsort(self, dim, descending);
      });

  lib.define(
         "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor "
         "values, Tensor indices)")
      .shape(topk_spec)
      .vjp([](std::span<const Tensor> grads, const ResultAt<1>& indices, const TensorSpec& self,
              SymInt /*k*/, int64_t dim) { return unsort_gradient(grads[0], indices, self, dim); })
      .jvp(from_vjp)
      .batch(topk_batch);

  lib.define(
         "searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool "
         "right=False, str? side=None, Tensor? sorter=None) -> Tensor")
      .tag(Tag::non_differentiable)
      .shape(searchsorted_spec)
      .batch(searchsorted_batch);
  lib.define(
         "searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, bool "
         "right=False, str? side=None, Tensor? sorter=None) -> Tensor")
      .composite(search_for_number);
}

TensorPair sort(const Tensor& self, int64_t dim, bool descending) {
  return call<"aten::sort", TensorPair>(self, dim, descending);
}
Tensor argsort(const Tensor& self, int64_t dim, bool descending) {
  return call<"aten::argsort">(self, dim, descending);
}
TensorPair topk(const Tensor& self, SymInt k, int64_t dim, bool largest) {
  return call<"aten::topk", TensorPair>(self, k, dim, largest, true);
}
Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self,
                    const SearchOptions& options) {
  return call<"aten::searchsorted.Tensor">(sorted_sequence, self, options.out_int32, options.right,
                                           Side(), options.sorter);
}
Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self,
                    const SearchOptions& options) {
  return call<"aten::searchsorted.Scalar">(sorted_sequence, self, options.out_int32, options.right,
                                           Side(), options.sorter);
}

}  // namespace strata
