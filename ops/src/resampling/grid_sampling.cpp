#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/resampling.h>
#include <strata/kernels/views.h>

#include <utility>

#include "builtin.h"
#include "resampling/taps.h"
#include "support/checks.h"
#include "support/shape_parts.h"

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
    const Tensor position = positions_within(
        size, coordinate.dtype(), [&](DType dtype) { return position_of(to(coordinate, dtype)); });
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
      tap.weight = to(tap.weight, coordinate.dtype());
    }
    return found;
  }

  SymInt size;
  GridPadding padding;
  bool align_corners;
};

void check_call(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                int64_t padding_mode) {
  const int64_t rank = input.dim() - 2;
  require_rank({"grid", grid.spec()}, input.dim());
  Shape wanted = grid.sym_sizes();
  wanted[0] = input.sym_size(0);
  wanted.back() = rank;
  require_shape({"grid", grid.spec()}, wanted);
  require_floating(input.dtype(), "input");
  require_same_dtype({"input", input.spec()}, {"grid", grid.spec()});
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    if (!expect(input.sym_size(dim) > 0)) {
      throw ShapeError("argument 'input' has shape {}, so its images have no pixel",
                       input.sym_sizes());
    }
  }
  if (interpolation_mode < 0 || interpolation_mode > 2 || padding_mode < 0 || padding_mode > 2) {
    throw ValueError(
        "arguments 'interpolation_mode' and 'padding_mode' are {} and {}, but must be 0, 1 or 2",
        interpolation_mode, padding_mode);
  }
}

/// The weighted sum of `taps` of an image of shape [N, C, pixels]. A tap of weight 0 must not
/// spread a NaN or an infinity, but a finite pixel still counts for the gradient of the grid.
Tensor sum_of_grid_taps(const Tensor& image, const std::vector<Tap>& taps) {
  const auto finite_part = [](const Tensor& x) { return nan_to_num(x, 0, 0, 0); };
  const SymInt pixels = image.sym_size(2);
  // Such taps read a finite copy of the image, unless that is more than all the taps read.
  const bool has_copy = !is_known(taps[0].pixel.sym_size(2) * std::ssize(taps) < pixels);
  const Tensor source = has_copy ? cat({image, finite_part(image)}, 2) : image;
  Tensor total;
  for (const Tap& tap : taps) {
    const Tensor is_idle = tap.weight == 0;
    const Tensor index = has_copy ? where(is_idle, tap.pixel + pixels, tap.pixel) : tap.pixel;
    const Tensor read = gather(source, 2, expand(index, {-1, image.sym_size(1), -1}));
    const Tensor found = has_copy ? read : where(is_idle, finite_part(read), read);
    total = total.defined() ? addcmul(total, found, tap.weight) : found * tap.weight;
  }
  return total;
}

Tensor sample_grid(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                   int64_t padding_mode, bool align_corners) {
  check_call(input, grid, interpolation_mode, padding_mode);
  const DType wide = interpolation_dtype(input.dtype());
  // Each tap of the dimensions so far is paired with each of the next.
  std::vector<Tap> taps;
  Shape border;
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    const Axis axis{input.sym_size(dim), static_cast<GridPadding>(padding_mode), align_corners};
    const Tensor coordinate = unsqueeze(flatten(select(grid, -1, input.dim() - 1 - dim), 1), 1);
    const std::vector<Tap> own =
        axis.taps(to(coordinate, wide), static_cast<Interpolation>(interpolation_mode));
    for (const Tap& outer : std::exchange(taps, dim == 2 ? own : std::vector<Tap>())) {
      for (const Tap& inner : own) {
        taps.push_back({outer.pixel * (axis.size + 1) + inner.pixel, outer.weight * inner.weight});
      }
    }
    border = joined(border, {1, 0});
  }
  const Tensor total = sum_of_grid_taps(flatten(constant_pad_nd(to(input, wide), border), 2), taps);
  const Shape points(grid.sym_sizes().begin() + 1, grid.sym_sizes().end() - 1);
  return to(unflatten(total, 2, points), input.dtype());
}

/// Without a `rank`, it takes images and volumes alike.
void define_sampler(Library& lib, std::string_view name, std::optional<int64_t> rank) {
  lib.define(fmt::format("{}(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
                         "bool align_corners) -> Tensor",
                         name))
      .composite([rank](const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                        int64_t padding_mode, bool align_corners) {
        require_rank({"input", input.spec()}, rank.value_or(input.dim() == 5 ? 3 : 2) + 2);
        return sample_grid(input, grid, interpolation_mode, padding_mode, align_corners);
      });
}

/// The centres of the pixels of an image of `size`, moved by the affine maps in `theta`.
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners) {
  if (size.size() != 4 && size.size() != 5) {
    throw ValueError("argument 'size' is {}, but must be [N, C, H, W] or [N, C, D, H, W]", size);
  }
  const int64_t rank = std::ssize(size) - 2;
  require_floating(theta.dtype(), "theta");
  require_shape({"theta", theta.spec()}, {size[0], rank, rank + 1});
  const Tensor maps = to(theta, interpolation_dtype(theta.dtype()));
  Shape along(size.size(), 1);
  along[0] = size[0];
  along.back() = rank;
  Tensor grid = view(select(maps, 2, rank), along);
  for (int64_t d = 0; d < rank; ++d) {
    const SymInt count = size[d + 2];
    const Tensor index = arange(count, {maps.dtype(), maps.device()});
    const Tensor centres =
        (2 * index - (count - 1)) / (align_corners ? sym_max(count - 1, 1) : count);
    Shape line(static_cast<size_t>(rank + 1 - d), 1);
    line[0] = count;
    grid = addcmul(grid, view(centres, line), view(select(maps, 2, rank - 1 - d), along));
  }
  return to(contiguous(grid), theta.dtype());
}

}  // namespace

void define_grid_sampling_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_sampler(lib, "grid_sampler", std::nullopt);
  define_sampler(lib, "grid_sampler_2d", 2);
  define_sampler(lib, "grid_sampler_3d", 3);
  lib.define("affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor")
      .composite(affine_grid);
}

Tensor grid_sampler_2d(const Tensor& input, const Tensor& grid, Interpolation interpolation_mode,
                       GridPadding padding_mode, bool align_corners) {
  return call<"aten::grid_sampler_2d">(input, grid, static_cast<int64_t>(interpolation_mode),
                                       static_cast<int64_t>(padding_mode), align_corners);
}

}  // namespace strata
