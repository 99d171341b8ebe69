// Order statistics, and reductions that pass over NaN.
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <cmath>

#include "builtin.h"
#include "families/reduction.h"
#include "indexing/positions.h"
#include "random/probability.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;
using MaybeDims = std::optional<Dims>;
using MaybeDType = std::optional<DType>;

/// The length of `dim`, which may not be 0.
SymInt nonzero_length(const Tensor& self, int64_t dim) {
  const SymInt length = at_least_1d(self).sym_size(dim);
  if (!expect(length > 0)) {
    throw ShapeError("argument 'self' has shape {}, so dim {} has no element to choose",
                     self.sym_sizes(), dim);
  }
  return length;
}

/// The elements at `positions`, which have size 1 along `dim`, and those positions.
TensorPair chosen(const Tensor& self, int64_t dim, const Tensor& positions, bool keepdim) {
  const Tensor index = keepdim ? positions : squeeze(positions, dim);
  return {view(gather(self, dim, positions), index.sym_sizes()), index};
}

TensorPair kthvalue_composite(const Tensor& self, SymInt k, int64_t dim, bool keepdim) {
  const SymInt length = nonzero_length(self, dim);
  if (!expect(k >= 1) || !expect(k <= length)) {
    throw IndexError("argument 'k' is {}, but must be from 1 to {}", k, length);
  }
  const Tensor order = std::get<1>(topk(detach(self), k, dim, false));
  return chosen(self, dim, self.dim() == 0 ? order : clone(narrow(order, dim, k - 1, 1)), keepdim);
}

enum class Nan : uint8_t { spreads, is_skipped };

/// NaN sorts last, so the first one follows the numbers.
TensorPair middle(const Tensor& self, int64_t dim, bool keepdim, Nan nan) {
  const SymInt length = nonzero_length(self, dim);
  const Tensor numbers = length - sum(isnan(self), dim, true);
  Tensor rank = floor_divide(clamp_min(numbers - 1, 0), 2);
  if (nan == Nan::spreads) {
    rank = where(numbers < length, numbers, rank);
  }
  return chosen(self, dim, gather(argsort(detach(self), dim), dim, rank), keepdim);
}

/// Elements that tie share the gradient evenly. The median of nothing is NaN.
Tensor middle_of_all(const Tensor& self, Nan nan) {
  if (guard_or_false(self.sym_numel() == 0)) {
    return sum(self, self.dtype()) + to(scalar_tensor(NAN, self.device()), self.dtype());
  }
  Tensor value = std::get<0>(middle(flatten(detach(self)), 0, false, nan));
  if (!is_floating(self.dtype())) {
    return value;
  }
  const Tensor ties = self == value;
  const Tensor zero = where(ties & isfinite(value), self - value, 0);
  return round_to(value + (sum(zero, accumulation_dtype(self.dtype())) / clamp_min(sum(ties), 1)),
                  self.dtype());
}

void define_median(Library& lib, std::string_view name, Nan nan) {
  lib.define(fmt::format("{}(Tensor self) -> Tensor", name))
      .tag(Tag::reduction)
      .composite([nan](const Tensor& self) { return middle_of_all(self, nan); });
  lib
      .define(fmt::format(
          "{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
          name))
      .tag(Tag::reduction)
      .composite([nan](const Tensor& self, int64_t dim, bool keepdim) {
        return middle(self, dim, keepdim, nan);
      });
}

/// The ranks to read, given those that the quantiles fall on.
Tensor rounded_ranks(const Tensor& ranks, const std::string& interpolation) {
  if (interpolation == "linear") {
    return ranks;
  }
  const Tensor fixed = detach(ranks);
  if (interpolation == "lower" || interpolation == "higher") {
    return interpolation == "lower" ? floor(fixed) : ceil(fixed);
  }
  if (interpolation == "nearest" || interpolation == "midpoint") {
    return interpolation == "nearest" ? round(fixed) : (floor(fixed) + ceil(fixed)) / 2;
  }
  throw ValueError(
      "argument 'interpolation' is '{}', but must be linear, lower, higher, midpoint or nearest",
      interpolation);
}

/// A vector of fractions `q` gives the result a first dimension. They are float64, as are the
/// ranks, since float32 cannot count past 2^24.
Tensor quantiles(const Tensor& self, const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                 const std::string& interpolation, Nan nan) {
  require_rank({"q", at_least_1d(q).spec()}, 1);
  const Tensor rows = dim ? movedim(at_least_1d(self), *dim, -1) : flatten(self);
  const SymInt length = nonzero_length(rows, -1);
  const Tensor numbers = length - sum(isnan(rows), -1, true);
  // The checked copy gives the value, and `q` the gradient.
  const Tensor fractions = at_least_1d(checked(q, "q", 0, 1) + (q - detach(q)));
  Tensor ranks = fractions * clamp_min(numbers - 1, 0);
  if (nan == Nan::spreads) {
    ranks = masked_fill(ranks, numbers < length, length - 1);
  }
  ranks = rounded_ranks(ranks, interpolation);
  const Tensor sorted = std::get<0>(sort(rows));
  const Tensor below = floor(detach(ranks));
  const auto at = [&](const Tensor& whole) { return gather(sorted, -1, to(whole, DType::int64)); };
  Tensor found = at(below);
  if (interpolation == "linear" || interpolation == "midpoint") {
    const Tensor low = to(found, DType::float64);
    const Tensor high = to(at(ceil(detach(ranks))), DType::float64);
    // On an element, an infinite one too, there is nothing to interpolate.
    const Tensor weight = ranks - below;
    found = to(where(isinf(low) & (weight == 0), low, lerp(low, high, weight)), self.dtype());
  }
  const Shape reduced = ReducedDims(self.dim(), dim).result_shape(self.sym_sizes(), keepdim);
  return view(contiguous(movedim(found, -1, 0)), joined(q.sym_sizes(), reduced));
}

void define_quantile(Library& lib, std::string_view name, Nan nan) {
  for (const std::string_view form : {"(Tensor self, Tensor q", ".scalar(Tensor self, float q"}) {
    lib
        .define(fmt::format(
            R"({}{}, int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor)",
            name, form))
        .tag(Tag::autocast_wide)
        .tag(Tag::reduction)
        .composite([nan](const Op& /*op*/, Arguments args) {
          const auto& self = args[0].as<Tensor>();
          require_wide_floating({"self", self.spec()});
          if (args[1].is_tensor()) {
            require_same_dtype({"self", self.spec()}, {"q", args[1].as<Tensor>().spec()});
          }
          const Tensor q = args[1].is_tensor()
                               ? to(args[1].as<Tensor>(), DType::float64)
                               : new_full(self, {}, args[1].as<Scalar>(), DType::float64);
          return Values{quantiles(self, q, args[2].as<std::optional<int64_t>>(), args[3].as<bool>(),
                                  args[4].as<std::string>(), nan)};
        });
  }
}

Tensor msort_composite(const Tensor& self) { return std::get<0>(sort(self, 0)); }

TensorPair aminmax_composite(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  const DimList dims = dim ? DimList(*dim) : DimList();
  return {amin(self, dims, keepdim), amax(self, dims, keepdim)};
}

Tensor nansum_composite(const Tensor& self, const MaybeDims& dim, bool keepdim, MaybeDType dtype) {
  return sum(masked_fill(self, isnan(self), 0), dim.value_or(Dims()), keepdim, dtype);
}

Tensor nanmean_composite(const Tensor& self, const MaybeDims& dim, bool keepdim, MaybeDType dtype) {
  require_inexact(self.dtype(), "self");
  const DType result = dtype.value_or(self.dtype());
  require_inexact(result, "dtype");
  // Neither the sum nor the count need fit the dtype that holds their quotient.
  const Tensor total =
      nansum_composite(to(self, result), dim, keepdim, promote_types(result, DType::float64));
  return to(total / sum(~isnan(self), dim.value_or(Dims()), keepdim), result);
}

}  // namespace

void define_statistics_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define(
         "kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, "
         "Tensor indices)")
      .tag(Tag::reduction)
      .composite(kthvalue_composite);
  define_median(lib, "median", Nan::spreads);
  define_median(lib, "nanmedian", Nan::is_skipped);
  define_quantile(lib, "quantile", Nan::spreads);
  define_quantile(lib, "nanquantile", Nan::is_skipped);
  lib.define("msort(Tensor self) -> Tensor").composite(msort_composite);
  lib.define(
         "aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)")
      .tag(Tag::reduction)
      .composite(aminmax_composite);
  lib.define(
         "nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
         "Tensor")
      .tag(Tag::reduction)
      .composite(nansum_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
         "Tensor")
      .tag(Tag::reduction)
      .composite(nanmean_composite);
}

TensorPair kthvalue(const Tensor& self, SymInt k, int64_t dim, bool keepdim) {
  return call<"aten::kthvalue", TensorPair>(self, k, dim, keepdim);
}
TensorPair median(const Tensor& self, int64_t dim, bool keepdim) {
  return call<"aten::median.dim", TensorPair>(self, dim, keepdim);
}
Tensor median(const Tensor& self) { return call<"aten::median">(self); }

}  // namespace strata
