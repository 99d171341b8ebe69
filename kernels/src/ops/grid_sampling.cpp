#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/resampling.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "ops/checks.h"
#include "ops/taps.h"

namespace strata {
namespace {

/// How coordinates along one dimension of the image become pixels.
struct Axis {
  [[nodiscard]] Tensor position_of(const Tensor& coordinate) const {
    return align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  /// A position on the edge counts as outside, and so has no gradient. NaN goes to 0.
  [[nodiscard]] Tensor clipped(const Tensor& position) const {
    return where(position > 0, where(position < size - 1, position, size - 1), 0);
  }

  [[nodiscard]] Tensor reflected(const Tensor& position) const {
    const double first = align_corners ? 0 : -0.5;
    const SymInt span = sym_max(align_corners ? size - 1 : size, 1);
    const Tensor from_first = position - first;
    const Tensor distance = where(from_first < 0, -from_first, from_first);
    const Tensor in_period = distance - floor(detach(distance) / (2 * span)) * (2 * span);
    return where(in_period < span, in_period, 2 * span - in_period) + first;
  }

  [[nodiscard]] Tensor padded(const Tensor& position) const {
    if (padding == GridPadding::zeros) {
      return position;
    }
    return clipped(padding == GridPadding::reflection ? reflected(position) : position);
  }

  /// Each pixel is an int64 that counts from a border of zeros, where all that lie outside end up.
  [[nodiscard]] std::vector<Tap> taps(const Tensor& coordinate, Interpolation interpolation) const {
    const Tensor position = position_of(coordinate);
    std::vector<Tap> found;
    if (interpolation == Interpolation::bicubic) {
      found = cubic_taps(position);
      for (Tap& tap : found) {
        tap.pixel = padded(tap.pixel);
      }
    } else if (interpolation == Interpolation::bilinear) {
      found = linear_taps(padded(position));
    } else {
      // The weight is 1, but it gives the grid its gradient of zeros.
      const Tensor pixel = round(padded(position));
      found = {{detach(pixel), where(ones_like(pixel, DType::boolean), 1, pixel)}};
    }
    for (Tap& tap : found) {
      const Tensor is_inside = logical_and(tap.pixel >= 0, tap.pixel <= size - 1);
      tap.pixel = to(where(is_inside, tap.pixel, -1), DType::int64) + 1;
    }
    return found;
  }

  SymInt size;
  GridPadding padding;
  bool align_corners;
};

void check_call(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                int64_t padding_mode) {
  require_rank({"input", input.spec()}, 4);
  require_rank({"grid", grid.spec()}, 4);
  require_shape({"grid", grid.spec()}, {input.sym_size(0), grid.sym_size(1), grid.sym_size(2), 2});
  require_floating(input.dtype(), "input");
  require_same_dtype({"input", input.spec()}, {"grid", grid.spec()});
  if (!expect(input.sym_size(2) > 0) || !expect(input.sym_size(3) > 0)) {
    throw ShapeError("argument 'input' has shape {}, so its images have no pixel",
                     input.sym_sizes());
  }
  if (interpolation_mode < 0 || interpolation_mode > 2 || padding_mode < 0 || padding_mode > 2) {
    throw ValueError(
        "arguments 'interpolation_mode' and 'padding_mode' are {} and {}, but must be 0, 1 or 2",
        interpolation_mode, padding_mode);
  }
}

Tensor grid_sampler_composite(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                              int64_t padding_mode, bool align_corners) {
  check_call(input, grid, interpolation_mode, padding_mode);
  const DType wide = interpolation_dtype(input.dtype());
  const auto taps_of = [&](int64_t dim) {
    const Axis axis{input.sym_size(dim), static_cast<GridPadding>(padding_mode), align_corners};
    const Tensor coordinate = unsqueeze(flatten(select(grid, 3, 3 - dim), 1), 1);
    return axis.taps(to(coordinate, wide), static_cast<Interpolation>(interpolation_mode));
  };
  const Tensor pixels = flatten(constant_pad_nd(to(input, wide), {1, 0, 1, 0}), 2);
  const std::vector<Tap> columns = taps_of(3);
  Tensor total;
  for (const Tap& row : taps_of(2)) {
    for (const Tap& column : columns) {
      const Tensor index = row.pixel * (input.sym_size(3) + 1) + column.pixel;
      const Tensor found = gather(pixels, 2, expand(index, {-1, input.sym_size(1), -1}));
      const Tensor weight = row.weight * column.weight;
      total = total.defined() ? addcmul(total, found, weight) : found * weight;
    }
  }
  return to(unflatten(total, 2, {grid.sym_size(1), grid.sym_size(2)}), input.dtype());
}

}  // namespace

void define_grid_sampling_ops(Builtins& libs) {
  libs.aten
      .define(
          "grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
          "bool align_corners) -> Tensor")
      .composite(grid_sampler_composite);
}

Tensor grid_sampler_2d(const Tensor& input, const Tensor& grid, Interpolation interpolation_mode,
                       GridPadding padding_mode, bool align_corners) {
  return call<"aten::grid_sampler_2d">(input, grid, static_cast<int64_t>(interpolation_mode),
                                       static_cast<int64_t>(padding_mode), align_corners);
}

}  // namespace strata
