#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/resampling.h>

#include <cmath>
#include <utility>

#include "builtin.h"
#include "ops/image_layout.h"
#include "ops/taps.h"

// Each of these is separable, so it resizes one dimension after another.
namespace strata {
namespace {

using OutputSize = std::optional<Shape>;

struct Resized {
  /// How many pixels of the input lie between two of the output.
  [[nodiscard]] Tensor step(bool align_corners, const TensorOptions& options) const {
    if (align_corners) {
      return scalar_tensor(from - 1, options) / sym_max(to - 1, 1);
    }
    return factor ? scalar_tensor(1 / *factor, options) : scalar_tensor(from, options) / to;
  }

  int64_t dim;
  SymInt from;
  SymInt to;
  std::optional<double> factor;
};

SymInt scaled(SymInt size, double factor) {
  if (std::isnan(factor) || factor <= 0 || factor >= 0x1p31) {
    throw ValueError("argument 'scale_factors' holds {}, but must be positive and finite", factor);
  }
  // A factor such as 2 or 0.5 is a ratio of small integers, which keeps the size symbolic.
  constexpr int64_t unit = 1024;
  if (const double units = factor * unit; units == std::floor(units)) {
    return size * static_cast<int64_t>(units) / unit;
  }
  return convert_element<int64_t>(static_cast<double>(size.guard()) * factor);
}

/// The last dimension comes first, as it is the slowest to resize and the image is smallest then.
std::vector<Resized> resized_dims(const Tensor& input, int64_t count, const OutputSize& output_size,
                                  const ScaleFactors& factors) {
  if (input.dim() != count + 2) {
    throw ShapeError("argument 'input' has shape {}, but must have {} dimensions",
                     input.sym_sizes(), count + 2);
  }
  if (!is_floating(input.dtype()) && input.dtype() != DType::uint8) {
    throw TypeError("argument 'input' is {}, but must be floating or uint8", input.dtype());
  }
  const size_t given = (output_size ? output_size->size() : 0) + (factors ? factors->size() : 0);
  if (output_size.has_value() == factors.has_value() || std::cmp_not_equal(given, count)) {
    throw ValueError("give either 'output_size' or 'scale_factors', with {} entries", count);
  }
  std::vector<Resized> dims;
  for (int64_t i = count - 1; i >= 0; --i) {
    Resized each{.dim = i + 2, .from = input.sym_size(i + 2), .to = 0, .factor = std::nullopt};
    if (factors) {
      each.factor = (*factors)[i];
      each.to = scaled(each.from, (*factors)[i]);
    } else if (output_size) {
      each.to = (*output_size)[i];
    }
    if (!expect(each.from > 0) || !expect(each.to > 0)) {
      throw ShapeError("dim {} would go from size {} to {}, but both must be positive", each.dim,
                       each.from, each.to);
    }
    dims.push_back(each);
  }
  return dims;
}

Tensor nearest(const Tensor& input, const std::vector<Resized>& dims) {
  const TensorOptions options(interpolation_dtype(input.dtype()), input.device());
  const MemoryFormat format = format_of(input.spec());
  Tensor image = input;
  for (Resized each : dims) {
    // As in PyTorch, sizes that stay or double do so exactly, whichever factor led to them.
    if (is_known((each.to == each.from) | (each.to == 2 * each.from))) {
      each.factor = std::nullopt;
    }
    const Tensor position =
        to(arange(each.to, options) * each.step(false, options), DType::float32);
    image =
        select_pixels(image, each.dim, clamp(to(position, DType::int64), 0, each.from - 1), format);
  }
  return image;
}

Tensor interpolated(const Tensor& input, const std::vector<Resized>& dims, bool align_corners,
                    bool is_cubic) {
  const DType wide = interpolation_dtype(input.dtype());
  const TensorOptions options(wide, input.device());
  const MemoryFormat format = format_of(input.spec());
  Tensor image = to(input, wide);
  for (Resized each : dims) {
    if (is_known(each.to == each.from) && !is_cubic) {
      each.factor = std::nullopt;
    }
    const Tensor step = each.step(align_corners, options);
    const Tensor index = arange(each.to, options);
    const Tensor position = align_corners ? index * step : (index + 0.5) * step - 0.5;
    Shape along(static_cast<size_t>(image.dim() - each.dim), 1);
    along[0] = each.to;
    Tensor total;
    for (const Tap& tap :
         is_cubic ? cubic_taps(position) : linear_taps(clamp(position, 0, std::nullopt))) {
      const Tensor pixels = select_pixels(
          image, each.dim, clamp(to(tap.pixel, DType::int64), 0, each.from - 1), format);
      const Tensor weight = view(tap.weight, along);
      total = total.defined() ? addcmul(total, pixels, weight) : pixels * weight;
    }
    image = total;
  }
  return to(input.dtype() == DType::uint8 ? clamp(image + 0.5, 0, 255) : image, input.dtype());
}

void define_interpolation(Library& lib, std::string_view name, int64_t count, bool is_cubic) {
  lib.define(fmt::format("upsample_{}.vec(Tensor input, SymInt[]? output_size, bool align_corners, "
                         "float[]? scale_factors) -> Tensor",
                         name))
      .composite([=](const Tensor& input, const OutputSize& size, bool align_corners,
                     const ScaleFactors& factors) {
        return interpolated(input, resized_dims(input, count, size, factors), align_corners,
                            is_cubic);
      });
}

}  // namespace

void define_upsampling_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const int64_t count : {1, 2, 3}) {
    lib.define(fmt::format("upsample_nearest{}d.vec(Tensor input, SymInt[]? output_size, "
                           "float[]? scale_factors) -> Tensor",
                           count))
        .composite(
            [count](const Tensor& input, const OutputSize& size, const ScaleFactors& factors) {
              return nearest(input, resized_dims(input, count, size, factors));
            });
  }
  define_interpolation(lib, "linear1d", 1, false);
  define_interpolation(lib, "bilinear2d", 2, false);
  define_interpolation(lib, "trilinear3d", 3, false);
  define_interpolation(lib, "bicubic2d", 2, true);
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
