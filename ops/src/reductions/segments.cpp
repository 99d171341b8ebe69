// Reductions over runs of neighbouring slices.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <string>

#include "indexing/positions.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/leading_batch.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

TensorSpec segment_numbers_shape(const TensorSpec& bounds, SymInt size, bool are_offsets) {
  const std::string_view name = are_offsets ? "offsets" : "lengths";
  require_positions({name, bounds});
  if (bounds.dim() == 0 || (are_offsets && !expect(bounds.shape.back() > 0))) {
    throw ShapeError("argument '{}' has shape {}, but needs a last dimension that lists segments",
                     name, bounds.shape);
  }
  return {joined(all_but_last(bounds.shape, 1), {size}), DType::int64};
}

/// What the reduction gives for no elements, if it has no `initial` value.
double segment_identity(const std::string& reduce) {
  if (reduce == "sum" || reduce == "mean" || reduce == "prod") {
    return reduce == "prod" ? 1 : 0;
  }
  if (reduce == "amax" || reduce == "amin") {
    return reduce == "amax" ? -INFINITY : INFINITY;
  }
  throw ValueError("argument 'reduce' is '{}', but must be sum, mean, prod, max or min", reduce);
}

Tensor segment_reduce_composite(const Tensor& data, const std::string& name, const Tensor& lengths,
                                const Tensor& indices, const Tensor& offsets, int64_t axis,
                                bool unsafe, const std::optional<Scalar>& initial) {
  require_floating(data.dtype(), "data");
  const std::string reduce = name == "max" || name == "min" ? "a" + name : name;
  const double identity = segment_identity(reduce);
  if (indices.defined() || (!lengths.defined() && !offsets.defined())) {
    throw ValueError(
        "the segments must be given by argument 'lengths' or 'offsets', not 'indices'");
  }
  const bool has_offsets = offsets.defined();
  const Tensor& bounds = has_offsets ? offsets : lengths;
  axis = wrap_dim(axis, data.dim());
  const Shape outer = all_but_last(data.sym_sizes(), data.dim() - axis);
  if (data.dim() == 0 || bounds.dim() != axis + 1 ||
      !expect_equal(all_but_last(bounds.sym_sizes(), 1), outer)) {
    throw ShapeError(
        "argument '{}' has shape {}, but must have the sizes of 'data', of shape {}, before axis "
        "{}, and then one more",
        has_offsets ? "offsets" : "lengths", bounds.sym_sizes(), data.sym_sizes(), axis);
  }
  const Tensor numbers =
      call<"strata::segment_numbers">(bounds, data.sym_size(axis), has_offsets, unsafe);
  const Shape inner(static_cast<size_t>(data.dim() - axis - 1), 1);
  const auto per_slice = [&](const Tensor& x) { return view(x, joined(x.sym_sizes(), inner)); };

  // One more segment takes the slices that belong to none.
  const SymInt count = bounds.sym_size(-1) - (has_offsets ? 1 : 0);
  Shape shape = data.sym_sizes();
  shape[axis] = count + 1;
  const Tensor x = widen(data);
  const Tensor start = new_full(x, shape, initial.value_or(identity));
  const Tensor index = expand(per_slice(numbers), data.sym_sizes());
  Tensor totals;
  if (identity == 0) {
    totals = axis == 0 ? index_add(start, 0, numbers, x) : scatter_add(start, axis, index, x);
  } else if (identity == 1) {
    totals = scatter_reduce(start, axis, index, x, reduce);
  } else {  // An element that ties with the initial value keeps its whole gradient.
    totals = scatter_reduce(start, axis, index, x, reduce, false);
    if (initial) {
      totals =
          where((identity < 0 ? start > totals : start < totals) | isnan(start), start, totals);
    }
  }
  totals = narrow(totals, axis, 0, count);
  if (reduce == "mean") {
    const Tensor sizes = per_slice(has_offsets ? diff(offsets) : lengths);
    totals = totals / clamp_min(sizes, 1);
    totals = initial ? totals : masked_fill(totals, sizes == 0, NAN);
  }
  return to_copy(totals, data.dtype(), std::nullopt, MemoryFormat::contiguous);
}

}  // namespace

void define_segment_ops(Builtins& libs) {
  libs.strata
      .define(
          "segment_numbers(Tensor bounds, SymInt size, bool are_offsets, bool partial) -> Tensor")
      .shape(segment_numbers_shape)
      .batch(batch_all_first)
      .tag(Tag::non_differentiable);
  libs.aten
      .define(
          "segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, "
          "Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None) -> Tensor")
      .composite(segment_reduce_composite);
}

}  // namespace strata
