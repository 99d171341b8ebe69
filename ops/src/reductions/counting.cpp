// Which values occur in a tensor, where, and how often.
#include <strata/core/promotion.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <limits>

#include "builtin.h"
#include "random/probability.h"
#include "support/checks.h"

namespace strata {
namespace {

Tensor count_nonzero_composite(const Tensor& self, const Dims& dim) { return sum(self != 0, dim); }

Tensor isin_composite(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/,
                      bool invert) {
  const DType dtype = promoted_dtype(elements.spec(), test_elements.spec());
  const Tensor sought = to(detach(elements), dtype);
  const Tensor sorted = std::get<0>(sort(flatten(to(detach(test_elements), dtype))));
  // A NaN would find its like in the order of `sort`, but equals nothing.
  const Tensor found =
      (searchsorted(sorted, sought, {.right = true}) > searchsorted(sorted, sought)) &
      ~isnan(sought);
  return invert ? ~found : found;
}

/// The overloads of `isin` in which one of the two is a number.
Values isin_of_number(const Op& /*op*/, Arguments args) {
  const bool seeks_number = args[0].is_number();
  const Tensor same =
      args[seeks_number ? 1 : 0].as<Tensor>() == args[seeks_number ? 0 : 1].as<Scalar>();
  const Tensor found = seeks_number ? any(same) : same;
  return {args[3].as<bool>() ? ~found : found};
}

Values bucketize_composite(const Op& op, Arguments args) {
  require_rank({"boundaries", args[1].as<Tensor>().spec()}, 1);
  return get_op("aten::searchsorted." + op.schema().overload)
      .call({args[1], args[0], args[2], args[3]});
}

Tensor bincount_composite(const Tensor& self, const Tensor& weights, SymInt minlength) {
  require_rank({"self", self.spec()}, 1);
  if (!is_integer(self.dtype())) {
    throw TypeError("argument 'self' is {}, but must be of an integer dtype", self.dtype());
  }
  if (!expect(minlength >= 0)) {
    throw ValueError("argument 'minlength' is {}, but may not be negative", minlength);
  }
  const Tensor bins = to(self, DType::int64);
  Tensor terms = ones_like(bins);
  if (weights.defined()) {
    require_shape({"weights", weights.spec()}, self.sym_sizes());
    require_real(weights.dtype(), "weights");
    terms = to(weights, DType::float64);  // A float32 total would stall at 2^24.
  }
  // Under vmap all examples need the same length. `index_add` refuses a bin beyond it.
  SymInt length = minlength;
  const bool is_fixed = self.keys().has(Key::vmap) && !is_known(minlength == 0);
  if (!is_fixed) {
    length = item(max(constant_pad_nd(bins + 1, {0, 1}))).to_sym_int();
    check(length >= 0);
  }
  Tensor totals;
  try {
    totals = index_add(new_zeros(terms, {sym_max(length, minlength)}), 0, bins, terms);
  } catch (const IndexError& error) {
    if (!is_fixed) {
      throw;
    }
    throw IndexError(
        "vmap cannot take a size from the data, so argument 'minlength', {}, must hold every bin: "
        "{}",
        minlength, error.what());
  }
  return weights.defined() && weights.dtype() == DType::float32 ? to(totals, DType::float32)
                                                                : totals;
}

/// Equal bounds stand for the least and the greatest element. If those are equal too, all fall in
/// the middle bin.
Tensor histc_composite(const Tensor& self, int64_t bins, const Scalar& min, const Scalar& max) {
  require_real(self.dtype(), "self");
  const auto first = min.to<double>();
  const auto last = max.to<double>();
  if (bins <= 0 || first > last || !std::isfinite(last - first)) {
    throw ValueError(
        "arguments 'bins', 'min' and 'max' are {}, {} and {}, but must be positive, and finite and "
        "in order",
        bins, min, max);
  }
  // PyTorch's rounding in float32 decides the bin of an element on an edge, while it can tell them
  // apart.
  const bool is_single = self.dtype() == DType::float32 && bins <= 1 << 22;
  const Tensor x = to(flatten(detach(self)), is_single ? DType::float32 : DType::float64);
  Tensor low = new_full(x, {}, first);
  Tensor high = new_full(x, {}, last);
  if (first == last && !guard_or_false(x.sym_numel() == 0)) {
    const double largest =
        is_single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    const Tensor finite = checked(x, "self", -largest, largest);
    low = amin(finite);
    high = amax(finite);
  }
  const Tensor is_inside = (x >= low) & (x <= high);
  // Scaling by a power of two rounds nothing, and keeps the product with `bins` in range.
  const Tensor scale = where(isinf((high - low) * bins), new_full(x, {}, 0x1p-64), 1);
  const Tensor offset = addcmul(-low * scale, x, scale);
  const Tensor place =
      where(low == high, bins / 2, offset * bins / ((high * scale) - (low * scale)));
  const Tensor bin = to(where(is_inside, place, 0), DType::int64);
  const Tensor counts =
      index_add(new_zeros(bin, {bins}), 0, clamp_max(bin, bins - 1), to(is_inside, DType::int64));
  return to(counts, self.dtype());
}

using Distinct = std::tuple<Tensor, Tensor, Tensor>;

/// One slice along dimension 0 for each run of equal ones, the run of each slice, and their
/// lengths.
Distinct runs_of(const Tensor& slices) {
  const Tensor positions = arange(slices.sym_size(0), slices.device());
  const Tensor differs = slices != roll(slices, {1}, {0});
  const Tensor is_first =
      (positions == 0) | (slices.dim() == 1 ? differs : any(flatten(differs, 1), 1));
  const Tensor starts = select(nonzero(is_first), 1, 0);
  return {index_select(slices, 0, starts), cumsum(is_first, 0) - 1,
          diff(starts, 1, 0, {}, new_full(starts, {1}, slices.sym_size(0)))};
}

/// What was not asked for is empty.
Distinct as_asked(const Distinct& runs, const Shape& shape, bool return_inverse,
                  bool return_counts) {
  const auto& [values, inverse, counts] = runs;
  return {values, return_inverse ? view(inverse, shape) : new_zeros(inverse, {0}),
          return_counts ? counts : new_zeros(counts, {0})};
}

Distinct unique_composite(const Tensor& self, bool /*sorted*/, bool return_inverse,
                          bool return_counts) {
  const auto [line, order] = sort(flatten(detach(self)));
  const auto [values, run, counts] = runs_of(line);
  return as_asked({values, scatter(run, 0, order, run), counts}, self.sym_sizes(), return_inverse,
                  return_counts);
}

Distinct unique_consecutive_composite(const Tensor& self, bool return_inverse, bool return_counts,
                                      std::optional<int64_t> dim) {
  if (!dim) {
    return as_asked(runs_of(flatten(detach(self))), self.sym_sizes(), return_inverse,
                    return_counts);
  }
  const Tensor slices = movedim(detach(self), *dim, 0);
  if (self.dim() == 0 || !std::all_of(slices.sym_sizes().begin() + 1, slices.sym_sizes().end(),
                                      [](SymInt size) { return expect(size > 0); })) {
    throw ShapeError("argument 'self' has shape {}, so along dim {} there is nothing to compare",
                     self.sym_sizes(), *dim);
  }
  // Here ATen gives all three, whatever was asked for.
  const auto [values, inverse, counts] = runs_of(slices);
  return {clone(movedim(values, 0, *dim), MemoryFormat::contiguous), inverse, counts};
}

/// The first `size` rows of `nonzero`, padded. Row i is where the running count first exceeds i.
Tensor nonzero_static_composite(const Tensor& self, SymInt size, int64_t fill_value) {
  if (!expect(size >= 0)) {
    throw ValueError("argument 'size' is {}, but may not be negative", size);
  }
  const Tensor places = searchsorted(cumsum(flatten(self != 0), 0),
                                     unsqueeze(arange(size, self.device()), 1), {.right = true});
  const Shape strides = contiguous_strides(self.sym_sizes());
  std::vector<Tensor> columns = {new_zeros(places, {size, 0})};
  for (int64_t d = 0; d < self.dim(); ++d) {
    columns.push_back(floor_divide(places, sym_max(strides[d], 1)) % sym_max(self.sym_size(d), 1));
  }
  return masked_fill(cat(columns, 1), places == self.sym_numel(), fill_value);
}

void define_counts(Library& lib) {
  lib.define("count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor")
      .tag(Tag::reduction)
      .composite(count_nonzero_composite);
  lib.define("count_nonzero(Tensor self, int? dim=None) -> Tensor")
      .tag(Tag::reduction)
      .composite([](const Tensor& self, std::optional<int64_t> dim) {
        return count_nonzero_composite(self, dim ? Dims{*dim} : Dims());
      });
  lib.define("bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor")
      .composite(bincount_composite)
      .tag(Tag::data_dependent);
  lib.define("histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor")
      .composite(histc_composite);
}

void define_searches(Library& lib) {
  lib.define(
         "isin.Tensor_Tensor(Tensor elements, Tensor test_elements, *, bool assume_unique=False, "
         "bool invert=False) -> Tensor")
      .composite(isin_composite);
  lib.define(
         "isin.Tensor_Scalar(Tensor elements, Scalar test_element, *, bool assume_unique=False, "
         "bool invert=False) -> Tensor")
      .composite(isin_of_number);
  lib.define(
         "isin.Scalar_Tensor(Scalar element, Tensor test_elements, *, bool assume_unique=False, "
         "bool invert=False) -> Tensor")
      .composite(isin_of_number);
  lib.define(
         "bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool "
         "right=False) -> Tensor")
      .composite(bucketize_composite);
  lib.define(
         "bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool "
         "right=False) -> Tensor")
      .composite(bucketize_composite);
}

}  // namespace

void define_counting_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_counts(lib);
  define_searches(lib);
  lib.define(
         "_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool "
         "return_counts=False) -> (Tensor, Tensor, Tensor)")
      .composite(unique_composite)
      .tag(Tag::data_dependent);
  lib.define(
         "unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, "
         "int? dim=None) -> (Tensor, Tensor, Tensor)")
      .composite(unique_consecutive_composite)
      .tag(Tag::data_dependent);
  lib.define("nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor")
      .composite(nonzero_static_composite);
}

Tensor isin(const Tensor& elements, const Tensor& test_elements) {
  return call<"aten::isin.Tensor_Tensor">(elements, test_elements, false, false);
}
Tensor bincount(const Tensor& self, const Tensor& weights, SymInt minlength) {
  return call<"aten::bincount">(self, weights, minlength);
}

}  // namespace strata
