// Integrals and derivatives of sampled functions. Integers are added and subtracted in their own
// dtype, as in PyTorch.
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <numeric>
#include <vector>

#include "families/derived.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

void require_samples(const Tensor& x, std::string_view name) {
  if (x.dtype() == DType::boolean) {
    throw TypeError("argument '{}' is bool, but must hold numbers; convert it with to()", name);
  }
}

Tensor but_last(const Tensor& x, int64_t dim) { return slice(x, dim, 0, -1); }
Tensor but_first(const Tensor& x, int64_t dim) { return slice(x, dim, 1, std::nullopt); }
Tensor steps_of(const Tensor& x, int64_t dim) { return but_first(x, dim) - but_last(x, dim); }

/// `dim`, counted from the start.
int64_t integrated_dim(const Tensor& y, int64_t dim) {
  require_samples(y, "y");
  if (y.dim() == 0) {
    throw ShapeError("argument 'y' has shape [], but needs a dimension to integrate along");
  }
  return wrap_dim(dim, y.dim());
}

/// A vector of `coordinates` along `dim`, in a shape that broadcasts against `y`.
Tensor laid_along(const Tensor& coordinates, const Tensor& y, int64_t dim) {
  Shape shape(static_cast<size_t>(y.dim()), 1);
  shape[dim] = coordinates.sym_size(0);
  return view(coordinates, shape);
}

/// Twice the area of each trapezoid.
Tensor doubled_areas(const Tensor& y, const Tensor& x, int64_t dim) {
  require_samples(x, "x");
  if (x.dim() == 1) {
    require_shape({"x", x.spec()}, {y.sym_size(dim)});
  }
  const Shape ones(static_cast<size_t>(std::max<int64_t>(y.dim() - x.dim(), 0)), 1);
  const Tensor places = x.dim() == 1 ? laid_along(x, y, dim) : view(x, joined(ones, x.sym_sizes()));
  const Tensor heights = widen(y);
  return (but_last(heights, dim) + but_first(heights, dim)) * steps_of(widen(places), dim);
}

Tensor trapezoid_at_points(const Tensor& y, const Tensor& x, int64_t dim) {
  dim = integrated_dim(y, dim);
  if (guard_or_false(y.sym_size(dim) == 0)) {
    return sum(y, dim, false, y.dtype());
  }
  return round_to(sum(doubled_areas(y, x, dim), dim) / 2.0, promote_types(y.dtype(), x.dtype()));
}

Tensor trapezoid_by_step(const Tensor& y, const Scalar& dx, int64_t dim) {
  dim = integrated_dim(y, dim);
  require_real(dx.dtype(), "dx");
  if (guard_or_false(y.sym_size(dim) == 0)) {
    return sum(y, dim, false, y.dtype());
  }
  const Tensor heights = widen(y);
  const Tensor ends = select(heights, dim, 0) + select(heights, dim, -1);
  return round_to((sum(heights, dim) - (ends * 0.5)) * dx, y.dtype());
}

Tensor running_trapezoid_at_points(const Tensor& y, const Tensor& x, int64_t dim) {
  dim = integrated_dim(y, dim);
  return round_to(cumsum(doubled_areas(y, x, dim), dim) / 2.0, promote_types(y.dtype(), x.dtype()));
}

Tensor running_trapezoid_by_step(const Tensor& y, const Scalar& dx, int64_t dim) {
  dim = integrated_dim(y, dim);
  require_real(dx.dtype(), "dx");
  const Tensor heights = widen(y);
  return round_to(cumsum((but_last(heights, dim) + but_first(heights, dim)) * 0.5 * dx, dim),
                  y.dtype());
}

/// The elements from `start` to `end` along one dimension, counted as by `slice`.
struct Stencil {
  Tensor operator()(int64_t start, std::optional<SymInt> end) const {
    return slice(samples, dim, start, end);
  }

  Tensor samples;
  int64_t dim;
};

Tensor even_differences(const Tensor& self, const Scalar& step, int64_t dim, int64_t edge_order) {
  const Stencil f{widen(self), dim};
  const std::optional<SymInt> end;
  const Tensor first =
      edge_order == 1 ? f(1, 2) - f(0, 1) : (2 * f(1, 2)) - (1.5 * f(0, 1)) - (0.5 * f(2, 3));
  const Tensor last = edge_order == 1 ? f(-1, end) - f(-2, -1)
                                      : (0.5 * f(-3, -2)) - (2 * f(-2, -1)) + (1.5 * f(-1, end));
  const Tensor slopes = cat({first, (f(2, end) - f(0, -2)) / 2, last}, dim) / step;
  return round_to(slopes, promoted_dtype(self.spec(), step));
}

/// The slopes of the parabolas through each three neighbours.
Tensor uneven_differences(const Tensor& self, const Tensor& coordinates, int64_t dim,
                          int64_t edge_order) {
  require_samples(coordinates, "spacing");
  require_rank({"spacing", coordinates.spec()}, 1);
  // PyTorch asks only that the inner coordinates broadcast against the inner samples.
  const SymInt count = coordinates.sym_size(0);
  const SymInt size = self.sym_size(dim);
  if (!guard_or_false(count == size) &&
      !(guard_or_false(count == 3) || (guard_or_false(size == 3) && expect(count > edge_order)))) {
    require_shape({"spacing", coordinates.spec()}, {size});
  }
  const bool is_whole = is_integer(coordinates.dtype());
  const DType dtype = promote_types(self.dtype(), is_whole ? default_dtype : coordinates.dtype());
  const DType working = is_half_precision(dtype) ? DType::float32 : dtype;
  const Tensor places = laid_along(coordinates, self, dim);
  // The weights divide by products of steps, which need room.
  const Stencil h{steps_of(is_whole ? places : to_double(places), dim), dim};
  const Stencil f{widen(self), dim};
  const std::optional<SymInt> end;
  const auto weighted = [&](const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& left,
                            const Tensor& middle, const Tensor& right) {
    return (to(a, working) * left) + (to(b, working) * middle) + (to(c, working) * right);
  };
  Tensor p = h(0, -1);
  Tensor q = h(1, end);
  const Tensor inner = weighted(-q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q)), f(0, -2),
                                f(1, -1), f(2, end));
  Tensor first;
  Tensor last;
  if (edge_order == 1) {
    first = (f(1, 2) - f(0, 1)) / to(h(0, 1), working);
    last = (f(-1, end) - f(-2, -1)) / to(h(-1, end), working);
  } else {
    p = h(0, 1);
    q = h(1, 2);
    first = weighted(-((2.0 * p) + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q)),
                     f(0, 1), f(1, 2), f(2, 3));
    p = h(-2, -1);
    q = h(-1, end);
    last = weighted(q / (p * (p + q)), -(p + q) / (p * q), ((2.0 * q) + p) / (q * (p + q)),
                    f(-3, -2), f(-2, -1), f(-1, end));
  }
  return round_to(cat({first, inner, last}, dim), dtype);
}

Dims differentiated_dims(const Tensor& self, const Value& dim) {
  if (dim.is_none()) {
    Dims all(static_cast<size_t>(self.dim()));
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const Dims dims = dim.is_number() ? Dims{dim.as<int64_t>()} : dim.as<Dims>();
  if (self.dim() == 0 && !dims.empty()) {
    throw ShapeError("argument 'self' has shape [], but needs a dimension to differentiate along");
  }
  return wrap_dims(dims, self.dim(), "dim");
}

/// A number, or a tensor of coordinates, for each of `count` dimensions.
std::vector<Value> spacings_of(const Value& spacing, size_t count) {
  std::vector<Value> each;
  if (spacing.is_none() || spacing.is_number()) {
    each.assign(count, spacing.is_none() ? Value(1.0) : spacing);
    return each;
  }
  if (spacing.kind() == Value::Kind::tensor_list) {
    const auto& coordinates = spacing.as<std::vector<Tensor>>();
    each.assign(coordinates.begin(), coordinates.end());
  } else {
    const auto& steps = spacing.as<std::vector<Scalar>>();
    each.assign(steps.begin(), steps.end());
  }
  if (each.size() != count) {
    throw ValueError(
        "argument 'spacing' has length {}, but needs an item for each of {} dimensions",
        each.size(), count);
  }
  return each;
}

Values gradient_composite(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const auto edge_order = args.back().as<int64_t>();
  if (self.dtype() == DType::boolean || self.dtype() == DType::uint8) {
    throw TypeError("argument 'self' is {}, but must be of a signed dtype; convert it with to()",
                    self.dtype());
  }
  if (edge_order != 1 && edge_order != 2) {
    throw ValueError("argument 'edge_order' is {}, but must be 1 or 2", edge_order);
  }
  const Dims dims = differentiated_dims(self, named_argument(op, args, "dim"));
  const std::vector<Value> spacings = spacings_of(named_argument(op, args, "spacing"), dims.size());
  std::vector<Tensor> slopes;
  slopes.reserve(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!expect(self.sym_size(dims[i]) > edge_order)) {
      throw ShapeError(
          "argument 'self' has shape {}, but an 'edge_order' of {} needs {} elements along dim {}",
          self.sym_sizes(), edge_order, edge_order + 1, dims[i]);
    }
    slopes.push_back(spacings[i].is_tensor()
                         ? uneven_differences(self, spacings[i].as<Tensor>(), dims[i], edge_order)
                         : even_differences(self, spacings[i].as<Scalar>(), dims[i], edge_order));
  }
  return {Value(std::move(slopes))};
}

}  // namespace

void define_calculus_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor")
      .composite(trapezoid_at_points);
  lib.define("trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor")
      .composite(trapezoid_by_step);
  define_synonym(lib, "trapz.x", "trapezoid.x");
  define_forwarder(lib, "trapz.dx(Tensor y, *, float dx=1., int dim=-1) -> Tensor", "trapezoid.dx");
  lib.define("cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor")
      .composite(running_trapezoid_at_points);
  lib.define("cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor")
      .composite(running_trapezoid_by_step);
  for (const std::string_view form :
       {"scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None",
        "scalararray(Tensor self, *, Scalar spacing, int[] dim", "array(Tensor self, *, int[] dim",
        "scalarrayint(Tensor self, *, Scalar[] spacing, int? dim=None",
        "scalarrayarray(Tensor self, *, Scalar[] spacing, int[] dim",
        "tensorarrayint(Tensor self, *, Tensor[] spacing, int? dim=None",
        "tensorarray(Tensor self, *, Tensor[] spacing, int[] dim"}) {
    lib.define(fmt::format("gradient.{}, int edge_order=1) -> Tensor[]", form))
        .composite(gradient_composite);
  }
}

}  // namespace strata
