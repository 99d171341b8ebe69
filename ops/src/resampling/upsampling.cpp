#include <strata/core/detail/formula.h>
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/resampling.h>

#include <cmath>
#include <utility>

#include "builtin.h"
#include "convolution/image_layout.h"
#include "families/window.h"
#include "resampling/taps.h"

// Each of these is separable, so it resizes one dimension after another.
namespace strata {
namespace {

using OutputSize = std::optional<Shape>;

struct Resized {
  /// How many pixels of the input lie between two of the output.
  [[nodiscard]] Tensor step(bool align_corners, const TensorOptions& options) const {
    if (align_corners) {
      return scalar_tensor((from - 1) * sym_min(to - 1, 1), options) / sym_max(to - 1, 1);
    }
    return factor ? scalar_tensor(1 / *factor, options) : scalar_tensor(from, options) / to;
  }

  /// Where the pixels of the output lie among those of the input, in float64. Each is one quotient,
  /// so it is exact wherever it falls on a pixel.
  [[nodiscard]] Tensor positions(bool align_corners, Device device) const {
    const Tensor index = arange(to, {DType::float64, device});
    if (align_corners) {
      return index * (from - 1) / sym_max(to - 1, 1);
    }
    return factor ? (index + 0.5) / *factor - 0.5
                  : ((index + 0.5) * from - (scalar_tensor(to, {DType::float64, device}) / 2)) / to;
  }

  int64_t dim;
  SymInt from;
  SymInt to;
  std::optional<double> factor;
};

SymInt scaled_size(SymInt size, double factor) {
  if (std::isnan(factor) || factor <= 0 || factor >= 0x1p31) {
    throw ValueError("argument 'scale_factors' holds {}, but must be positive and finite", factor);
  }
  // A factor such as 2 or 0.5 is a ratio of small integers, which later sizes can simplify.
  constexpr int64_t unit = 1024;
  if (const double units = factor * unit; units == std::floor(units)) {
    return size * static_cast<int64_t>(units) / unit;
  }
  using detail::Formula;
  return Formula::of("trunc", {Formula::of("mul", {Scalar(size), Scalar(factor)})})
      .value()
      .to_sym_int();
}

void check_image(const Tensor& input, int64_t count) {
  if (input.dim() != count + 2) {
    throw ShapeError("argument 'input' has shape {}, but must have {} dimensions",
                     input.sym_sizes(), count + 2);
  }
  if (!is_floating(input.dtype()) && input.dtype() != DType::uint8) {
    throw TypeError("argument 'input' is {}, but must be floating or uint8", input.dtype());
  }
}

/// The last dimension comes first, as it is the slowest to resize and the image is smallest then.
/// `factors` is a list, in place of `output_size`; or beside it, one optional number for each size.
std::vector<Resized> resized_dims(const Tensor& input, int64_t count, const OutputSize& output_size,
                                  Arguments factors, bool is_list) {
  check_image(input, count);
  const ScaleFactors list = is_list ? factors[0].as<ScaleFactors>() : std::nullopt;
  const size_t given = (output_size ? output_size->size() : 0) + (list ? list->size() : 0);
  if (output_size.has_value() == list.has_value() || std::cmp_not_equal(given, count)) {
    throw ValueError("give either 'output_size' or 'scale_factors', with {} entries", count);
  }
  std::vector<Resized> dims;
  for (int64_t i = count - 1; i >= 0; --i) {
    Resized each{.dim = i + 2, .from = input.sym_size(i + 2), .to = 0, .factor = std::nullopt};
    if (list) {
      each.factor = (*list)[i];
      each.to = scaled_size(each.from, (*list)[i]);
    } else if (output_size) {
      each.to = (*output_size)[i];
      if (!is_list && factors[i].as<std::optional<double>>() > 0) {
        each.factor = factors[i].as<double>();
      }
    }
    if (!expect(each.from > 0) || !expect(each.to > 0)) {
      throw ShapeError("dim {} would go from size {} to {}, but both must be positive", each.dim,
                       each.from, each.to);
    }
    dims.push_back(each);
  }
  require_channels({"input", input.spec()}, count);
  // Growing before shrinking would make an image far larger than both. Bytes are rounded between
  // the passes, so theirs keep PyTorch's order.
  if (input.dtype() != DType::uint8) {
    auto first_growing = dims.begin();
    for (auto each = dims.begin(); each != dims.end(); ++each) {
      if (!is_known(each->to > each->from)) {
        std::rotate(first_growing++, each, std::next(each));
      }
    }
  }
  return dims;
}

enum class Filter : uint8_t {
  nearest,
  /// Measures from the centres of the pixels, rather than from their edges.
  nearest_exact,
  linear,
  cubic,
  // These widen as the image shrinks, so that every pixel counts.
  antialiased_linear,
  antialiased_cubic,
};

Tensor nearest(const Tensor& input, const std::vector<Resized>& dims, Filter filter) {
  const MemoryFormat format = format_of(input.spec());
  const bool is_exact = filter == Filter::nearest_exact;
  Tensor image = input;
  for (Resized each : dims) {
    // As in PyTorch, sizes that stay or double do so exactly, whichever factor led to them.
    if (!is_exact && is_known((each.to == each.from) | (each.to == 2 * each.from))) {
      each.factor = std::nullopt;
    }
    const auto position_in = [&](DType dtype) {
      const TensorOptions options(promote_types(dtype, interpolation_dtype(input.dtype())),
                                  input.device());
      const Tensor index = arange(each.to, options) + (is_exact ? 0.5 : 0);
      if (dtype == DType::float32) {  // PyTorch rounds to that even for an image of float64.
        return to(index * each.step(false, options), dtype);
      }
      return each.factor ? index / *each.factor : index * each.from / each.to;
    };
    const Tensor position =
        positions_within(sym_max(each.from, each.to), DType::float32, position_in);
    image =
        select_pixels(image, each.dim, clamp(to(position, DType::int64), 0, each.from - 1), format);
  }
  return image;
}

/// The pixels within reach of each centre, with weights that add up to 1 inside the image.
std::vector<Tap> antialiased_taps(const Resized& each, Device device, bool align_corners,
                                  bool is_cubic) {
  const TensorOptions options(DType::float64, device);
  const Tensor step = each.step(align_corners, options);
  // The number of taps depends on the ratio of the sizes, so that is guarded, once rounded up.
  const int64_t stretch =
      align_corners ? (((each.from - 2) / sym_max(each.to - 1, 1)) + 1).guard()
      : each.factor ? convert_element<int64_t>(std::ceil(std::min(1 / *each.factor, 0x1p31)))
                    : (((each.from - 1) / each.to) + 1).guard();
  const int64_t support = (is_cubic ? 2 : 1) * std::max<int64_t>(stretch, 1);
  const int64_t reach = std::min(support, each.from.known().value_or(support));
  const Tensor centres =
      align_corners ? (arange(each.to, options) + 0.5) * step - 0.5 : each.positions(false, device);
  const Tensor offsets = arange(1 - reach, reach + 1, 1, options);
  const Tensor pixels = clamp_max(floor(centres), each.from - 1) + unsqueeze(offsets, 1);
  const Tensor x = abs(pixels - centres) / clamp_min(step, 1);
  Tensor weights =
      is_cubic ? where(x < 1, keys_within_one(x, -0.5), where(x < 2, keys_within_two(x, -0.5), 0))
               : clamp_min(1 - x, 0);
  // A pixel that lies just at a root of the filter may have been left a weight by rounding.
  const Tensor is_root = (abs(x - round(x)) < 0x1p-40) & (x > 0.5);
  weights = where((pixels >= 0) & (pixels < each.from) & ~is_root, weights, 0);
  const Tensor total = sum(weights, 0);
  weights = weights / where(total == 0, 1, total);
  std::vector<Tap> taps;
  taps.reserve(2 * reach);
  for (int64_t i = 0; i < 2 * reach; ++i) {
    taps.push_back({select(pixels, 0, i), select(weights, 0, i)});
  }
  return taps;
}

std::vector<Tap> taps_of(Resized each, Filter filter, bool align_corners, Device device) {
  if (is_known(each.to == each.from) && filter != Filter::cubic) {
    each.factor = std::nullopt;
  }
  if (filter >= Filter::antialiased_linear) {
    return antialiased_taps(each, device, align_corners, filter == Filter::antialiased_cubic);
  }
  const Tensor position = each.positions(align_corners, device);
  return filter == Filter::cubic ? cubic_taps(position)
                                 : linear_taps(clamp(position, 0, std::nullopt));
}

/// The weighted sum of the taps along one dimension. A tap of weight 0 gives 0 in place of its
/// pixel, which may be NaN or infinite.
Tensor sum_of_taps(const Tensor& image, const Resized& each, const std::vector<Tap>& taps,
                   MemoryFormat format) {
  Shape along(static_cast<size_t>(image.dim() - each.dim), 1);
  // Such taps read a border of zeros, unless that would copy more than all the taps read.
  const bool has_border = !is_known(each.to * std::ssize(taps) < each.from);
  Shape border(2 * along.size(), 0);
  border.back() = 1;
  const Tensor source = has_border ? constant_pad_nd(image, border) : image;
  along[0] = each.to;
  Tensor total;
  for (const Tap& tap : taps) {
    const Tensor weight = to(tap.weight, image.dtype());
    const Tensor is_idle = weight == 0;
    const Tensor index = clamp(to(tap.pixel, DType::int64), 0, each.from - 1);
    const Tensor pixels =
        has_border ? select_pixels(source, each.dim, masked_fill(index, is_idle, each.from), format)
                   : where(view(is_idle, along), 0, select_pixels(source, each.dim, index, format));
    total = total.defined() ? addcmul(total, pixels, view(weight, along))
                            : pixels * view(weight, along);
  }
  return total;
}

Tensor interpolated(const Tensor& input, const std::vector<Resized>& dims, Filter filter,
                    bool align_corners) {
  const MemoryFormat format = format_of(input.spec());
  Tensor image = to(input, interpolation_dtype(input.dtype()));
  for (const Resized& each : dims) {
    const Tensor total =
        sum_of_taps(image, each, taps_of(each, filter, align_corners, input.device()), format);
    // PyTorch keeps bytes between the passes, which cuts off what a cubic overshoots.
    image = input.dtype() == DType::uint8 ? clamp(floor(total + 0.5), 0, 255) : total;
  }
  return to(image, input.dtype());
}

/// Defines `name.vec`, and the older overload that has an argument for each factor.
void define_resize(Library& lib, std::string_view name, int64_t count, Filter filter) {
  const bool is_nearest = filter <= Filter::nearest_exact;
  const auto resize = [=](const Op& op, Arguments args) {
    const auto& input = args[0].as<Tensor>();
    const std::vector<Resized> dims =
        resized_dims(input, count, args[1].as<OutputSize>(), args.subspan(is_nearest ? 2 : 3),
                     op.schema().overload == "vec");
    return Values{is_nearest ? nearest(input, dims, filter)
                             : interpolated(input, dims, filter, args[2].as<bool>())};
  };
  const std::string_view corners = is_nearest ? "" : "bool align_corners, ";
  lib.define(fmt::format(
                 "{}.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) -> Tensor",
                 name, corners))
      .composite(resize);
  constexpr std::array scales = {
      "float? scales=None", "float? scales_h=None, float? scales_w=None",
      "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  lib.define(fmt::format("{}(Tensor self, SymInt[{}] output_size, {}{}) -> Tensor", name, count,
                         corners, scales.at(count - 1)))
      .composite(resize);
}

}  // namespace

void define_upsampling_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const int64_t count : {1, 2, 3}) {
    define_resize(lib, fmt::format("upsample_nearest{}d", count), count, Filter::nearest);
    define_resize(lib, fmt::format("_upsample_nearest_exact{}d", count), count,
                  Filter::nearest_exact);
  }
  define_resize(lib, "upsample_linear1d", 1, Filter::linear);
  define_resize(lib, "upsample_bilinear2d", 2, Filter::linear);
  define_resize(lib, "upsample_trilinear3d", 3, Filter::linear);
  define_resize(lib, "upsample_bicubic2d", 2, Filter::cubic);
  define_resize(lib, "_upsample_bilinear2d_aa", 2, Filter::antialiased_linear);
  define_resize(lib, "_upsample_bicubic2d_aa", 2, Filter::antialiased_cubic);
}

Tensor upsample_nearest1d(const Tensor& input, const OutputSize& output_size,
                          const ScaleFactors& scale_factors) {
  return call<"aten::upsample_nearest1d.vec">(input, output_size, scale_factors);
}

Tensor upsample_nearest2d(const Tensor& input, const OutputSize& output_size,
                          const ScaleFactors& scale_factors) {
  return call<"aten::upsample_nearest2d.vec">(input, output_size, scale_factors);
}

Tensor upsample_nearest3d(const Tensor& input, const OutputSize& output_size,
                          const ScaleFactors& scale_factors) {
  return call<"aten::upsample_nearest3d.vec">(input, output_size, scale_factors);
}

Tensor upsample_linear1d(const Tensor& input, const OutputSize& output_size, bool align_corners,
                         const ScaleFactors& scale_factors) {
  return call<"aten::upsample_linear1d.vec">(input, output_size, align_corners, scale_factors);
}

Tensor upsample_bilinear2d(const Tensor& input, const OutputSize& output_size, bool align_corners,
                           const ScaleFactors& scale_factors) {
  return call<"aten::upsample_bilinear2d.vec">(input, output_size, align_corners, scale_factors);
}

Tensor upsample_trilinear3d(const Tensor& input, const OutputSize& output_size, bool align_corners,
                            const ScaleFactors& scale_factors) {
  return call<"aten::upsample_trilinear3d.vec">(input, output_size, align_corners, scale_factors);
}

Tensor upsample_bicubic2d(const Tensor& input, const OutputSize& output_size, bool align_corners,
                          const ScaleFactors& scale_factors) {
  return call<"aten::upsample_bicubic2d.vec">(input, output_size, align_corners, scale_factors);
}

}  // namespace strata
