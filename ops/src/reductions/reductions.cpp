#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/scaled_sums.h>

#include <algorithm>
#include <limits>

#include "builtin.h"
#include "families/reduction.h"
#include "support/checks.h"
#include "support/conjugate.h"
#include "support/precision.h"

namespace strata {
namespace {

using detail::Dispersion;

DType mean_dtype(DType self, std::optional<DType> dtype) {
  require_inexact(dtype.value_or(self), dtype ? "dtype" : "self");
  return dtype.value_or(self);
}

enum class Share : uint8_t { whole, even };

/// The rule of a total: each element gets its result's gradient, or an even share of it.
auto spread_gradient(Share share) {
  return [share](VjpContext& /*context*/, Arguments args) {
    const ReductionCall call(args);
    return [share, dims = call.dims, keepdim = call.keepdim, shape = call.self.sym_sizes(),
            dtype = call.self.dtype()](const Tensor& grad) {
      // Dividing and casting come first, while the gradient is still small.
      const Tensor each = share == Share::even ? grad / dims.count(shape) : grad;
      return expand(dims.align(each.dtype() == dtype ? each : to(each, dtype), keepdim), shape);
    };
  };
}

Tensor sum_to_size_composite(const Tensor& self, const Shape& size) {
  const Shape& shape = self.sym_sizes();
  if (!broadcasts_to(size, shape)) {
    throw ShapeError("argument 'size' is {}, which does not broadcast to the shape {} of 'self'",
                     size, shape);
  }
  const int64_t leading = self.dim() - static_cast<int64_t>(size.size());
  Dims dims;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (dim < leading || (!is_known(size[dim - leading] == shape[dim]) &&
                          guard_or_false(size[dim - leading] == 1))) {
      dims.push_back(dim);
    }
  }
  if (dims.empty()) {
    return self;
  }
  const bool only_leading = dims.back() < leading;
  const Tensor total = sum(self, dims, !only_leading);
  return only_leading || leading == 0 ? total : view(total, size);
}

Scalar degrees_of_freedom(SymInt count, const Scalar& correction) {
  if (!correction.is_floating()) {
    return sym_max(count - correction.to_sym_int(), 0);
  }
  // Arithmetic on symbols is whole-numbered, so a fractional correction fixes the count.
  const auto amount = correction.to<double>();
  const auto whole = convert_element<int64_t>(amount);
  if (static_cast<double>(whole) == amount && whole >= 0) {
    return sym_max(count - whole, 0);
  }
  return std::max(static_cast<double>(count.guard()) - amount, 0.0);
}

/// `x` less its mean. The mean is rounded, which matters when it is large beside the spread.
/// Centring twice takes that error out, and the first shift, being only a shift, needs no gradient.
Tensor deviations(const Tensor& x, const Dims& dims) {
  const Tensor shifted = x - mean(detach(x), dims, true);
  return shifted - mean(shifted, dims, true);
}

/// A power of two near each of `sizes`. Dividing by it rounds nothing.
Tensor power_of_two_near(const Tensor& sizes) {
  const int limit = sizes.dtype() == DType::float64 ? std::numeric_limits<double>::max_exponent
                                                    : std::numeric_limits<float>::max_exponent;
  return pow(2, clamp(floor(log2(sizes)), 2 - limit, limit - 1));
}

TensorSpec dispersion_shape(const TensorSpec& self, const std::optional<Dims>& dim,
                            Unused /*correction*/, bool keepdim) {
  require_inexact(self.dtype, "self");
  return {ReducedDims(self.dim(), dim).result_shape(self.shape, keepdim), to_real(self.dtype)};
}

Tensor var_vjp(const Tensor& grad, const Tensor& self, const std::optional<Dims>& dim,
               const std::optional<Scalar>& correction, bool keepdim) {
  const ReducedDims reduced(self.dim(), dim);
  const Scalar freedom =
      degrees_of_freedom(reduced.count(self.sym_sizes()), correction.value_or(1));
  return deviations(widen(self), reduced.list()) *
         reduced.align(widen(grad) / freedom * 2, keepdim);
}

Tensor std_vjp(const Tensor& grad, const Result& result, const Tensor& self,
               const std::optional<Dims>& dim, const std::optional<Scalar>& correction,
               bool keepdim) {
  const ReducedDims reduced(self.dim(), dim);
  const Dims dims = reduced.list();
  const Scalar amount = correction.value_or(1);
  const Tensor x = widen(self);
  const Tensor spread = is_half_precision(self.dtype()) ? strata::std(x, dims, amount, true)
                                                        : reduced.align(result, keepdim);
  // The root is infinitely steep at 0. Stepping around it gives equal elements a zero gradient.
  const Tensor is_flat = spread == 0;
  const Tensor share = widen(grad) / degrees_of_freedom(reduced.count(self.sym_sizes()), amount);
  return deviations(x, dims) / where(is_flat, 1, spread) *
         where(is_flat, 0, reduced.align(share, keepdim));
}

using Pair = std::tuple<Tensor, Tensor>;

/// The composite that gives the mean after a spread.
auto with_mean(const Op& spread) {
  return [spread](const Tensor& self, const std::optional<Dims>& dim,
                  const std::optional<Scalar>& correction, bool keepdim) {
    Tensor first = spread.call({self, dim, correction, keepdim})[0].as<Tensor>();
    return Pair(std::move(first), mean(self, dim.value_or(Dims()), keepdim));
  };
}

/// Defines the three overloads of `var`, `std` or their forms with a mean, which return `R`.
/// Gives the general one, which the others call, to be completed.
template <class R>
auto define_dispersion_overloads(Library& aten, std::string_view name) {
  using Signature =
      R(const Tensor&, const std::optional<Dims>&, const std::optional<Scalar>&, bool);
  const std::string_view results = std::is_same_v<R, Pair> ? "(Tensor, Tensor)" : "Tensor";
  auto builder =
      aten.define<Signature>(fmt::format("{}.correction(Tensor self, int[1]? dim=None, *, Scalar? "
                                         "correction=None, bool keepdim=False) -> {}",
                                         name, results))
          .tag(Tag::reduction);
  const TypedOp<Signature> general = builder;
  aten.define(fmt::format(
                  "{}.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> {}",
                  name, results))
      .tag(Tag::reduction)
      .composite([general](const Tensor& self, const std::optional<Dims>& dim, bool unbiased,
                           bool keepdim) {
        return general(self, dim, Scalar(unbiased ? 1 : 0), keepdim);
      });
  aten.define(fmt::format("{}(Tensor self, bool unbiased=True) -> {}", name, results))
      .tag(Tag::reduction)
      .composite([general](const Tensor& self, bool unbiased) {
        return general(self, std::nullopt, Scalar(unbiased ? 1 : 0), false);
      });
  return builder;
}

template <class Vjp>
void define_dispersion(Library& aten, std::string_view name, Dispersion kind, Vjp vjp) {
  const Op spread =
      define_dispersion_overloads<Tensor>(aten, name)
          .shape(dispersion_shape)
          .default_kernel([kind](const Tensor& self, const std::optional<Dims>& dim,
                                 const std::optional<Scalar>& correction, bool /*keepdim*/,
                                 Tensor& out) {
            detail::write_dispersion(kind, self, dim, correction.value_or(1), nullptr, out);
          })
          .vjp(vjp)
          .jvp(from_vjp)
          .batch(batch_reduction);
  define_dispersion_overloads<Pair>(aten, fmt::format("{}_mean", name))
      .composite(with_mean(spread));
}

Tensor logsumexp_composite(const Tensor& self, const Dims& dim, bool keepdim) {
  const ReducedDims reduced(self.dim(), dim);
  const DType dtype = is_inexact(self.dtype()) ? self.dtype() : default_dtype;
  const Tensor x = widen(to(self, dtype));
  if (guard_or_false(reduced.count(self.sym_sizes()) == 0)) {
    return to(log(sum(exp(x), dim, keepdim)), dtype);
  }
  // Any finite shift gives the same value and gradient. This one keeps `exp` in range.
  const Tensor peak = amax(is_complex(dtype) ? real(detach(x)) : detach(x), dim, keepdim);
  const Tensor shift = where(isinf(peak), 0, peak);
  return to(log(sum(exp(x - reduced.align(shift, keepdim)), dim, keepdim)) + shift, dtype);
}

}  // namespace

void detail::write_dispersion(Dispersion kind, const Tensor& self, const std::optional<Dims>& dim,
                              const Scalar& correction, RangeTest in_range, const Tensor& out) {
  const ReducedDims reduced(self.dim(), dim);
  const Dims dims = reduced.list();
  const auto sum_of_squares = [&](const Tensor& x) {
    const Tensor centred = deviations(x, dims);
    return sum(is_complex(x.dtype()) ? squared_abs(centred) : pow_(centred, 2), dims, true);
  };
  const Tensor x = widen(self);
  Tensor total = in_range != nullptr || x.numel() == 0 ? sum_of_squares(x) : Tensor();
  Tensor unit;
  if (x.numel() > 0 && (in_range == nullptr || !in_range(total))) {
    unit = power_of_two_near(amax(abs(x), dims, true));
    total = sum_of_squares(x / unit);
  }
  Tensor result = total / degrees_of_freedom(reduced.count(self.sym_sizes()), correction);
  if (kind == Dispersion::standard_deviation) {
    result = sqrt(result);
  }
  if (unit.defined()) {
    result = kind == Dispersion::variance ? result * unit * unit : result * unit;
  }
  copy_(out, view(result, out.sym_sizes()));
}

Tensor sum(const Tensor& self, std::optional<DType> dtype) {
  return call<"aten::sum">(self, dtype);
}
Tensor sum(const Tensor& self, const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call<"aten::sum.dim_IntList">(self, std::optional(dim.dims), keepdim, dtype);
}
Tensor sum_to_size(const Tensor& self, const Shape& size) {
  return call<"aten::sum_to_size">(self, size);
}
Tensor mean(const Tensor& self, std::optional<DType> dtype) {
  return call<"aten::mean">(self, dtype);
}
Tensor mean(const Tensor& self, const DimList& dim, bool keepdim, std::optional<DType> dtype) {
  return call<"aten::mean.dim">(self, std::optional(dim.dims), keepdim, dtype);
}
Tensor var(const Tensor& self, const DimList& dim, const Scalar& correction, bool keepdim) {
  return call<"aten::var.correction">(self, std::optional(dim.dims), std::optional(correction),
                                      keepdim);
}
Tensor std(const Tensor& self, const DimList& dim, const Scalar& correction, bool keepdim) {
  return call<"aten::std.correction">(self, std::optional(dim.dims), std::optional(correction),
                                      keepdim);
}
Pair var_mean(const Tensor& self, const DimList& dim, const Scalar& correction, bool keepdim) {
  return call<"aten::var_mean.correction", Pair>(self, std::optional(dim.dims),
                                                 std::optional(correction), keepdim);
}
Pair std_mean(const Tensor& self, const DimList& dim, const Scalar& correction, bool keepdim) {
  return call<"aten::std_mean.correction", Pair>(self, std::optional(dim.dims),
                                                 std::optional(correction), keepdim);
}
Tensor logsumexp(const Tensor& self, const DimList& dim, bool keepdim) {
  return call<"aten::logsumexp">(self, dim.dims, keepdim);
}

void define_reduction_ops(Builtins& libs) {
  Library& aten = libs.aten;
  define_reduction(
      aten, "sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
      {.combine = Combine::add, .element_dtype = total_dtype, .over_dims = "aten::sum.dim_IntList"})
      .tag(Tag::autocast_wide)
      .tag(Tag::linear)
      .vjp(spread_gradient(Share::whole));
  define_reduction(aten,
                   "sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? "
                   "dtype=None) -> Tensor",
                   {.combine = Combine::add, .element_dtype = total_dtype})
      .tag(Tag::autocast_wide)
      .tag(Tag::linear)
      .vjp(spread_gradient(Share::whole));
  define_reduction(aten, "mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
                   {.combine = Combine::add,
                    .finish = Finish::mean,
                    .element_dtype = mean_dtype,
                    .over_dims = "aten::mean.dim"})
      .tag(Tag::linear)
      .vjp(spread_gradient(Share::even));
  define_reduction(
      aten,
      "mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      {.combine = Combine::add, .finish = Finish::mean, .element_dtype = mean_dtype})
      .tag(Tag::linear)
      .vjp(spread_gradient(Share::even));

  aten.define("sum_to_size(Tensor self, SymInt[] size) -> Tensor").composite(sum_to_size_composite);
  define_dispersion(aten, "var", Dispersion::variance, var_vjp);
  define_dispersion(aten, "std", Dispersion::standard_deviation, std_vjp);
  aten.define("logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor")
      .tag(Tag::reduction)
      .tag(Tag::autocast_wide)
      .composite(logsumexp_composite);
}

}  // namespace strata
