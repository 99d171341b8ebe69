// Histograms in any number of dimensions.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <limits>
#include <vector>

#include "random/probability.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

using BinEdges = std::vector<Tensor>;
using BinRange = std::optional<std::vector<double>>;

/// `self` as a matrix with a row for each point.
Tensor histogram_points(const Tensor& self, size_t coordinates) {
  require_wide_floating({"self", self.spec()});
  if (self.dim() < 2 || !expect(self.sym_size(-1) == static_cast<int64_t>(coordinates))) {
    throw ShapeError(
        "argument 'self' has shape {}, but must have at least 2 dimensions, the last with a "
        "coordinate for each of the {} items of 'bins'",
        self.sym_sizes(), coordinates);
  }
  return flatten(self, 0, -2);
}

/// The least and the greatest of `values`, or 0 and 1 if there are none.
std::pair<Tensor, Tensor> bounds_of_values(const Tensor& values) {
  if (guard_or_false(values.sym_numel() == 0)) {
    return {new_zeros(values, {}), new_ones(values, {})};
  }
  const double largest = values.dtype() == DType::float32 ? std::numeric_limits<float>::max()
                                                          : std::numeric_limits<double>::max();
  // The checked copy gives the value, and the bound the gradient.
  const auto finite = [&](const Tensor& bound) {
    return checked(bound, "self", -largest, largest) + (bound - detach(bound));
  };
  return {finite(amin(values)), finite(amax(values))};
}

/// An element on an edge falls into one bin or the other by the edge's last digit, so the step is
/// rounded as PyTorch rounds it.
Tensor even_edges(const Tensor& least, const Tensor& greatest, int64_t bins, DType dtype) {
  const Tensor margin = to(least == greatest, least.dtype()) / 2;
  const Tensor low = to(to(least - margin, dtype), DType::float64);
  const Tensor high = to(to(greatest + margin, dtype), DType::float64);
  // Halves have room for their difference.
  const Tensor step = to(to((high / 2) - (low / 2), dtype) / bins, DType::float64) * 2;
  const Tensor place = arange(bins + 1, {DType::float64, least.device()});
  const Tensor is_lower = place < (bins + 1) / 2;
  const Tensor edges =
      addcmul(where(is_lower, low, high), step, where(is_lower, place, place - bins));
  return to(where(place == 0, low, where(place == bins, high, edges)), dtype);
}

BinEdges edges_for_counts(const Tensor& self, const Dims& bins, const BinRange& range) {
  const Tensor points = histogram_points(self, bins.size());
  if (range && range->size() != 2 * bins.size()) {
    throw ValueError("argument 'range' has {} numbers, but must have {}: two for each coordinate",
                     range->size(), 2 * bins.size());
  }
  BinEdges edges;
  for (int64_t d = 0; d < std::ssize(bins); ++d) {
    if (bins[d] <= 0) {
      throw ValueError("argument 'bins' holds {}, but must be positive", bins[d]);
    }
    if (!range) {
      const auto [least, greatest] = bounds_of_values(select(points, 1, d));
      edges.push_back(even_edges(least, greatest, bins[d], self.dtype()));
      continue;
    }
    const double least = (*range)[2 * d];
    const double greatest = (*range)[(2 * d) + 1];
    if (!std::isfinite(least) || !std::isfinite(greatest) || least > greatest) {
      throw ValueError("argument 'range' holds {} and {}, but must be finite and in order", least,
                       greatest);
    }
    const TensorOptions options(DType::float64, self.device());
    edges.push_back(
        even_edges(full({}, least, options), full({}, greatest, options), bins[d], self.dtype()));
  }
  return edges;
}

Tensor histogram_for_edges(const Tensor& self, const BinEdges& edges, const Tensor& weight,
                           bool density) {
  const Tensor points = detach(histogram_points(self, edges.size()));
  Tensor cell = new_zeros(points, {points.sym_size(0)}, DType::int64);
  Tensor is_inside = new_full(cell, cell.sym_sizes(), !edges.empty(), DType::boolean);
  Shape shape;
  for (int64_t d = 0; d < std::ssize(edges); ++d) {
    require_same_dtype({"self", self.spec()}, {"bins", edges[d].spec()});
    if (edges[d].dim() != 1 || !expect(edges[d].sym_size(0) > 1)) {
      throw ShapeError("argument 'bins' has shape {}, but must be a vector of at least 2 edges",
                       edges[d].sym_sizes());
    }
    const Tensor bounds = detach(edges[d]);
    const Tensor x = contiguous(select(points, 1, d));
    shape.push_back(bounds.sym_size(0) - 1);
    is_inside = is_inside & (x >= select(bounds, 0, 0)) & (x <= select(bounds, 0, -1));
    // The inner edges alone give each element a bin, and the last bin its right edge.
    cell = add(searchsorted(slice(bounds, 0, 1, -1), x, {.right = true}), cell, shape.back());
  }
  Tensor terms = to(is_inside, DType::float64);  // A float32 total would stall at 2^24.
  if (weight.defined()) {
    require_same_dtype({"self", self.spec()}, {"weight", weight.spec()});
    require_shape({"weight", atleast_1d(weight).spec()}, all_but_last(self.sym_sizes(), 1));
    terms = where(is_inside, to(flatten(weight), DType::float64), 0);
  }
  Tensor totals = view(index_add(new_zeros(terms, {numel(shape)}), 0, cell, terms), shape);
  if (density) {
    totals = totals / sum(totals);
    for (size_t d = 0; d < edges.size(); ++d) {
      const Shape column = joined({shape[d]}, Shape(edges.size() - d - 1, 1));
      totals = totals / view(diff(to(edges[d], DType::float64)), column);
    }
  }
  return to(totals, self.dtype());
}

std::tuple<Tensor, BinEdges> histogramdd_for_counts(const Tensor& self, const Dims& bins,
                                                    const BinRange& range, const Tensor& weight,
                                                    bool density) {
  const BinEdges edges = edges_for_counts(self, bins, range);
  return {histogram_for_edges(self, edges, weight, density), edges};
}

Tensor as_points(const Tensor& self) { return unsqueeze(flatten(self), 1); }

Tensor line_histogram(const Tensor& self, const Tensor& edges, const Tensor& weight, bool density) {
  return histogram_for_edges(as_points(self), {edges}, weight.defined() ? flatten(weight) : weight,
                             density);
}

void define_line_histograms(Library& lib) {
  lib.define(
         "histogram.bins_tensor(Tensor self, Tensor bins, *, Tensor? weight=None, bool "
         "density=False) -> (Tensor hist, Tensor bin_edges)")
      .composite([](const Tensor& self, const Tensor& bins, const Tensor& weight, bool density) {
        return std::tuple(line_histogram(self, bins, weight, density), clone(bins));
      });
  lib.define(
         "histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, Tensor? weight=None, "
         "bool density=False) -> (Tensor hist, Tensor bin_edges)")
      .composite([](const Tensor& self, int64_t bins, const BinRange& range, const Tensor& weight,
                    bool density) {
        const Tensor edges = edges_for_counts(as_points(self), {bins}, range)[0];
        return std::tuple(line_histogram(self, edges, weight, density), edges);
      });
}

/// What PyTorch's decomposition of `histogramdd` leaves in a graph.
void define_histogram_parts(Library& lib) {
  lib.define(
         "_histogramdd_bin_edges(Tensor self, int[] bins, *, float[]? range=None, Tensor? "
         "weight=None, bool density=False) -> Tensor[]")
      .composite([](const Tensor& self, const Dims& bins, const BinRange& range,
                    const Tensor& /*weight*/,
                    bool /*density*/) { return edges_for_counts(self, bins, range); });
  lib.define(
         "_histogramdd_from_bin_cts(Tensor self, int[] bins, *, float[]? range=None, Tensor? "
         "weight=None, bool density=False) -> Tensor")
      .composite([](const Tensor& self, const Dims& bins, const BinRange& range,
                    const Tensor& weight, bool density) {
        return std::get<0>(histogramdd_for_counts(self, bins, range, weight, density));
      });
  lib.define(
         "_histogramdd_from_bin_tensors(Tensor self, Tensor[] bins, *, Tensor? weight=None, bool "
         "density=False) -> Tensor")
      .composite(histogram_for_edges);
}

}  // namespace

void define_histogram_ops(Builtins& libs) {
  Library& lib = libs.aten;
  const auto schema = [](std::string_view overload, std::string_view bins) {
    return fmt::format(
        "histogramdd{}(Tensor self, {} bins, float[]? range=None, Tensor? weight=None, bool "
        "density=False) -> (Tensor hist, Tensor[] bin_edges)",
        overload, bins);
  };
  lib.define(schema("", "int[]")).composite(histogramdd_for_counts);
  lib.define(schema(".int_bins", "int"))
      .composite([](const Tensor& self, int64_t bins, const BinRange& range, const Tensor& weight,
                    bool density) {
        const Dims each(static_cast<size_t>(atleast_1d(self).size(-1)), bins);
        return histogramdd_for_counts(self, each, range, weight, density);
      });
  lib.define(schema(".TensorList_bins", "Tensor[]"))
      .composite([](const Tensor& self, const BinEdges& bins, const BinRange& /*range*/,
                    const Tensor& weight, bool density) {
        return std::tuple(histogram_for_edges(self, bins, weight, density), bins);
      });
  define_line_histograms(lib);
  define_histogram_parts(lib);
}

}  // namespace strata
