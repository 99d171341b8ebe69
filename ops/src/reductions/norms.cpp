#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/scaled_sums.h>

#include <cmath>
#include <limits>

#include "builtin.h"
#include "families/reduction.h"
#include "products/row_folding.h"
#include "support/bounded.h"
#include "support/checks.h"
#include "support/conjugate.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

/// `pow`, but `at_zero` where `base` is 0. Stepping around that point, where `pow` may be
/// infinitely steep, makes the gradient there 0.
Tensor pow_or(double at_zero, const Tensor& base, double exponent) {
  const Tensor is_zero = base == 0;
  return where(is_zero, at_zero, pow(where(is_zero, 1, base), exponent));
}

TensorSpec vector_norm_shape(const TensorSpec& self, const Scalar& ord,
                             const std::optional<Dims>& dim, bool keepdim,
                             std::optional<DType> dtype) {
  require_inexact(self.dtype, "self");
  const DType result = dtype.value_or(self.dtype);
  if (promote_types(self.dtype, result) != result || is_complex(result) != is_complex(self.dtype)) {
    throw TypeError("argument 'dtype' is {}, which cannot hold the {} elements of 'self'", result,
                    self.dtype);
  }
  const ReducedDims reduced(self.dim(), dim);
  const auto p = ord.to<double>();
  if ((p < 0 || std::isinf(p)) && !expect(reduced.count(self.shape) > 0)) {
    throw ShapeError(
        "argument 'ord' is {}, and such a norm needs elements, but 'self' of shape {} has none in "
        "dimensions {}",
        ord, self.shape, reduced.list());
  }
  return {reduced.result_shape(self.shape, keepdim), to_real(result)};
}

/// A norm of finite order. The elements count in units of the one whose power is the largest, so
/// that the sum of the powers is near 1.
Tensor rescaled_norm(const Tensor& x, double p, const Dims& dims) {
  const auto root_of_powers = [&](const Tensor& sizes) {
    return pow(to(sum(pow(sizes, p), dims, true), DType::float64), 1 / p);
  };
  const Tensor sizes = abs(x);
  if (std::abs(p) < 1) {  // Such powers only narrow the range.
    return root_of_powers(sizes);
  }
  const Tensor extreme = p > 0 ? amax(sizes, dims, true) : amin(sizes, dims, true);
  const Tensor unit = where((extreme == 0) | isinf(extreme), 1, extreme);
  return root_of_powers(sizes / unit) * unit;
}

Tensor kept_norm(const Tensor& x, double p, const ReducedDims& reduced,
                 detail::RangeTest in_range) {
  const Dims dims = reduced.list();
  if (p == 0) {
    return sum(x != 0, dims, true);
  }
  if (p == 1 || x.numel() == 0 || reduced.count(x.sym_sizes()) == 1) {
    return sum(abs(x), dims, true);
  }
  if (std::isinf(p)) {
    return p > 0 ? amax(abs(x), dims, true) : amin(abs(x), dims, true);
  }
  if (p == 2 && in_range != nullptr) {
    if (const Tensor total = sum(x * x, dims, true); in_range(total)) {
      return sqrt(total);
    }
  }
  return rescaled_norm(x, p, dims);
}

/// The slopes are made of `x / norm`, which is in range whatever the size of `x`.
Tensor vector_norm_vjp(const Tensor& narrow_grad, const Result& result, const Tensor& self,
                       const Scalar& ord, const std::optional<Dims>& dim, bool keepdim) {
  const auto p = ord.to<double>();
  if (p == 0) {
    return zeros_like(self);
  }
  const ReducedDims reduced(self.dim(), dim);
  const Tensor grad = reduced.align(widen(narrow_grad), keepdim);
  const Tensor x = to(self, promote_types(self.dtype(), grad.dtype()));
  if (p == 1 || is_known(reduced.count(self.sym_sizes()) == 1)) {
    return direction_of(x) * grad;
  }
  const Tensor norm = is_half_precision(result.dtype())
                          ? linalg_vector_norm(x, ord, reduced.list(), true)
                          : reduced.align(result, keepdim);
  if (std::isinf(p)) {
    const Tensor chosen = (abs(x) == norm) | isnan(x);
    return where(chosen, direction_of(x) * (grad / sum(chosen, reduced.list(), true)), 0);
  }
  const Tensor is_zero = norm == 0;
  const Tensor divisor = where(is_zero, 1, norm);
  // Below order 2, a ratio that float32 would lose can have a power that it holds.
  const Tensor ratio = (p < 2 ? to_double(x) : x) / divisor;
  return (p == 2 ? ratio : direction_of(x) * pow_or(0, abs(ratio), p - 1)) *
         where(is_zero, 0, grad);
}

void check_order(double p) {
  if (std::isnan(p) || p < 0) {
    throw ValueError("argument 'p' is {}, but must be at least 0", p);
  }
}

TensorSpec distances_shape(const TensorSpec& x1, const TensorSpec& x2, double p) {
  if (x1.dim() < 2 || x2.dim() < 2 || !expect(x1.shape.back() == x2.shape.back())) {
    throw ShapeError(
        "arguments 'x1' and 'x2' have shapes {} and {}, but must have at least 2 dimensions, and "
        "rows of one length",
        x1.shape, x2.shape);
  }
  require_floating(x1.dtype, "x1");
  require_same_dtype({"x1", x1}, {"x2", x2});
  check_order(p);
  return {joined(common_batch(x1.shape, x2.shape, "x1", "x2"),
                 {x1.shape[x1.dim() - 2], x2.shape[x2.dim() - 2]}),
          x1.dtype};
}

// ATen's modes choose whether a matrix product may stand in for the differences. Here none does.
TensorSpec cdist_shape(const TensorSpec& x1, const TensorSpec& x2, double p,
                       std::optional<int64_t> compute_mode) {
  if (compute_mode && (*compute_mode < 0 || *compute_mode > 2)) {
    throw ValueError("argument 'compute_mode' is {}, but must be 0, 1 or 2", *compute_mode);
  }
  return distances_shape(x1, x2, p);
}

TensorSpec cdist_backward_shape(const TensorSpec& grad_output, const TensorSpec& x1,
                                const TensorSpec& x2, double p, const TensorSpec& distances) {
  Shape shape = distances_shape(x1, x2, p).shape;
  require_wide_floating({"x1", x1});
  for (const NamedSpec x : {NamedSpec{"grad_output", grad_output}, {"cdist", distances}}) {
    require_shape(x, shape);
    require_same_dtype({"x1", x1}, x);
  }
  shape.back() = x1.shape.back();
  return {shape, x1.dtype};
}

Tensor cdist_forward(const Tensor& x1, const Tensor& x2, double p,
                     std::optional<int64_t> compute_mode) {
  return call<"aten::_cdist_forward">(x1, x2, p, compute_mode);
}

Tensor cdist_backward(const Tensor& grad, const Tensor& x1, const Tensor& x2, double p,
                      const Tensor& distances) {
  return call<"aten::_cdist_backward">(grad, x1, x2, p, distances);
}

/// Distances that were rounded to a half type no longer tell which difference was the greatest, and
/// may have overflowed, so those are measured again.
auto cdist_vjp(VjpContext& context, const Tensor& x1, const Tensor& x2, double p) {
  const bool is_rounded = is_half_precision(x1.dtype());
  return [x1 = context.save(x1), x2 = context.save(x2), p, is_rounded,
          result = is_rounded ? Saved() : context.save_result()](const Tensor& grad,
                                                                 const Needs& needs) {
    const Tensor a = widen(x1.get());
    const Tensor b = widen(x2.get());
    const Tensor wide_grad = widen(grad);
    const Tensor distances = is_rounded ? cdist_forward(a, b, p, std::nullopt) : result.get();
    Gradients grads(2);
    if (needs[0]) {
      grads[0] = cdist_backward(wide_grad, a, b, p, distances);
    }
    if (needs[1]) {
      grads[1] =
          cdist_backward(transpose(wide_grad, -2, -1), b, a, p, transpose(distances, -2, -1));
    }
    return grads;
  };
}

/// Differentiates the sum, over the rows of `x2`, of `g * slope`, where
/// `slope = sign(x1 - x2) * (|x1 - x2| / distance)^(p - 1)`. It holds all the differences at once.
Gradients cdist_backward_vjp(const Tensor& grad, const Tensor& g, const Tensor& x1,
                             const Tensor& x2, double p, const Tensor& distances) {
  if (p == 0) {
    return Gradients(4);
  }
  const Tensor u = unsqueeze(grad, -2);
  const Tensor difference = unsqueeze(x1, -2) - unsqueeze(x2, -3);
  const Tensor distance = unsqueeze(distances, -1);
  if (p == 1 || std::isinf(p)) {  // The slopes are constant between the kinks.
    const Tensor signs = sign(difference);
    return {sum(u * (p == 1 ? signs : signs * (abs(difference) == distance)), -1), {}, {}, {}};
  }
  const Tensor inverse = pow_or(0, distance, -1);
  // `slope / difference`, taken to be 0 where it has a pole.
  const Tensor ratio = abs(difference) * inverse;
  const Tensor bend = p == 2 ? inverse : pow_or(0, ratio, p - 2) * inverse;
  const Tensor of_g = sum(u * bend * difference, -1);
  const Tensor of_difference = u * bend * unsqueeze(g * (p - 1), -1);
  return {of_g, sum(of_difference, -2), -sum(of_difference, -3),
          of_g * g * squeeze(inverse, -1) * (1 - p)};
}

/// The batch becomes one more leading dimension of every tensor.
BatchResult batch_as_leading(const BatchCall& call) {
  const int64_t rank = example_result(call).dim();
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) {
      Tensor x = batch_first(call, i);
      while (x.dim() <= rank) {
        x = unsqueeze(x, 1);
      }
      args[i] = x;
    }
  }
  return {call.op.call(args)};
}

Tensor cdist_composite(const Tensor& x1, const Tensor& x2, double p,
                       std::optional<int64_t> compute_mode) {
  require_floating(x1.dtype(), "x1");
  require_same_dtype({"x1", x1.spec()}, {"x2", x2.spec()});
  const auto distances = [&](const Tensor& a, const Tensor& b, const Shape& /*batch*/) {
    return cdist_forward(a, b, p, compute_mode);
  };
  const Shape batch = common_batch(x1.sym_sizes(), x2.sym_sizes(), "x1", "x2");
  const bool folds = std::min(x1.dim(), x2.dim()) >= 2 &&
                     !is_cheap_to_expand(x1.sym_sizes(), x2.sym_sizes(), batch);
  return folds ? pair_rows_folded(x1, x2, batch, distances) : distances(x1, x2, batch);
}

/// A side without a batch is broadcast, which `cdist` does without copying it.
BatchResult cdist_batch(const BatchCall& call) {
  const int64_t rank = example_result(call).dim();
  return {{cdist_composite(batch_aligned(call, rank, 0), batch_aligned(call, rank, 1),
                           call.args[2].as<double>(), call.args[3].as<std::optional<int64_t>>())}};
}

/// Where the elements above the diagonal lie in a flattened square of that size.
Tensor upper_triangle(SymInt size, Device device) {
  const SymInt count = size * (size - 1) / 2;
  const Tensor place = arange(count, device);
  // The last r rows hold r * (r - 1) / 2 elements. This solves for r, clear of any rounding.
  const Tensor remaining = to(count - place, DType::float64);
  const Tensor row = to(size - (sqrt((2 * remaining) - 0.75) + 0.5), DType::int64);
  return place + div((row + 1) * (row + 2), 2, "floor");
}

/// Measures a band of rows at a time against the later ones, and cuts out the pairs with views. The
/// whole square, and indices into it, would take many times the memory of the result.
Tensor pdist_by_bands(const Tensor& self, double p) {
  const Tensor points = widen(self);  // The gradients of all the bands add up here.
  const int64_t size = points.size(0);
  const int64_t height = std::max<int64_t>(small_temporary / 8 / size, 1);
  std::vector<Tensor> rows;
  for (int64_t first = 0; first < size - 1; first += height) {
    const int64_t count = std::min(height, size - 1 - first);
    const int64_t width = size - 1 - first;
    Shape lengths;  // For each row, what lies before its pairs, and those.
    for (int64_t row = 0; row < count; ++row) {
      lengths.push_back(row);
      lengths.push_back(width - row);
    }
    const Tensor band =
        cdist(narrow(points, 0, first, count), narrow(points, 0, first + 1, width), p);
    const std::vector<Tensor> parts = split_with_sizes(flatten(to(band, self.dtype())), lengths);
    for (size_t i = 1; i < parts.size(); i += 2) {
      rows.push_back(parts[i]);
    }
  }
  return cat(rows);
}

Tensor pdist_composite(const Tensor& self, double p) {
  require_rank({"self", self.spec()}, 2);
  require_floating(self.dtype(), "self");
  check_order(p);
  const SymInt size = self.sym_size(0);
  if (!size.is_symbolic() && size * size > small_temporary) {
    return pdist_by_bands(self, p);
  }
  return index_select(flatten(cdist(self, self, p)), 0, upper_triangle(size, self.device()));
}

}  // namespace

void detail::write_vector_norm(const Tensor& self, double p, const std::optional<Dims>& dim,
                               RangeTest in_range, const Tensor& out) {
  const Tensor x = to(self, promote_types(self.dtype(), accumulation_dtype(out.dtype())));
  const Tensor norms =
      kept_norm(is_complex(x.dtype()) ? abs(x) : x, p, {self.dim(), dim}, in_range);
  copy_(out, view(norms, out.sym_sizes()));
}

Tensor linalg_vector_norm(const Tensor& self, const Scalar& ord, const DimList& dim, bool keepdim,
                          std::optional<DType> dtype) {
  return call<"aten::linalg_vector_norm">(self, ord, std::optional(dim.dims), keepdim, dtype);
}
Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  return call<"aten::cdist">(x1, x2, p, std::optional<int64_t>());
}
Tensor pdist(const Tensor& self, double p) { return call<"aten::pdist">(self, p); }

void define_norm_ops(Builtins& libs) {
  Library& aten = libs.aten;
  aten.define(
          "linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
          "ScalarType? dtype=None) -> Tensor")
      .tag(Tag::reduction)
      .tag(Tag::autocast_wide)
      .shape(vector_norm_shape)
      .default_kernel([](const Tensor& self, const Scalar& ord, const std::optional<Dims>& dim,
                         bool /*keepdim*/, std::optional<DType> /*dtype*/, Tensor& out) {
        detail::write_vector_norm(self, ord.to<double>(), dim, nullptr, out);
      })
      .vjp(vector_norm_vjp)
      .jvp(from_vjp)
      .batch(batch_reduction);

  aten.define("_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor")
      .shape(cdist_shape)
      .tag(Tag::autocast_wide)
      .vjp(cdist_vjp)
      .jvp(from_vjp)
      .batch(cdist_batch);
  aten.define(
          "_cdist_backward(Tensor grad_output, Tensor x1, Tensor x2, float p, Tensor cdist) -> "
          "Tensor")
      .shape(cdist_backward_shape)
      .vjp(cdist_backward_vjp)
      .jvp(from_vjp)
      .batch(batch_as_leading);
  aten.define("cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor")
      .tag(Tag::autocast_wide)
      .composite(cdist_composite);
  for (const char* name : {"pdist", "_pdist_forward"}) {
    aten.define(fmt::format("{}(Tensor self, float p=2.) -> Tensor", name))
        .tag(Tag::autocast_wide)
        .composite(pdist_composite);
  }
}

}  // namespace strata
