#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

// Resizing and warping images of shape [N, C, ...]. A NaN or an infinity reaches only the results
// in which its pixel has some weight.
namespace strata {

/// One for each dimension after the channels. An `upsample` takes either these or an `output_size`,
/// and may shrink too. With these, each size is multiplied and rounded down.
using ScaleFactors = std::optional<std::vector<double>>;

[[nodiscard]] Tensor upsample_nearest1d(const Tensor& input,
                                        const std::optional<Shape>& output_size,
                                        const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_nearest2d(const Tensor& input,
                                        const std::optional<Shape>& output_size,
                                        const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_nearest3d(const Tensor& input,
                                        const std::optional<Shape>& output_size,
                                        const ScaleFactors& scale_factors = std::nullopt);

// These take the pixel nearest to the centre of each result, where those above round down.
[[nodiscard]] Tensor upsample_nearest_exact1d(const Tensor& input,
                                              const std::optional<Shape>& output_size,
                                              const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_nearest_exact2d(const Tensor& input,
                                              const std::optional<Shape>& output_size,
                                              const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_nearest_exact3d(const Tensor& input,
                                              const std::optional<Shape>& output_size,
                                              const ScaleFactors& scale_factors = std::nullopt);

// With `align_corners` the centres of the corner pixels coincide, and otherwise their outer edges.
// The dtype must be floating, or uint8, which is rounded.
[[nodiscard]] Tensor upsample_linear1d(const Tensor& input, const std::optional<Shape>& output_size,
                                       bool align_corners,
                                       const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_bilinear2d(const Tensor& input,
                                         const std::optional<Shape>& output_size,
                                         bool align_corners,
                                         const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_trilinear3d(const Tensor& input,
                                          const std::optional<Shape>& output_size,
                                          bool align_corners,
                                          const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_bicubic2d(const Tensor& input,
                                        const std::optional<Shape>& output_size, bool align_corners,
                                        const ScaleFactors& scale_factors = std::nullopt);

// With antialiasing: when the image shrinks, the filter widens to cover every pixel.
[[nodiscard]] Tensor upsample_bilinear2d_aa(const Tensor& input,
                                            const std::optional<Shape>& output_size,
                                            bool align_corners,
                                            const ScaleFactors& scale_factors = std::nullopt);
[[nodiscard]] Tensor upsample_bicubic2d_aa(const Tensor& input,
                                           const std::optional<Shape>& output_size,
                                           bool align_corners,
                                           const ScaleFactors& scale_factors = std::nullopt);

// The numbers are ATen's.
enum class Interpolation : uint8_t { bilinear, nearest, bicubic };
enum class GridPadding : uint8_t { zeros, border, reflection };

/// Reads `input`, [N, C, H, W], at the points of `grid`, [N, h, w, 2], each an x and a y that run
/// from -1 to 1 across the image. The result is [N, C, h, w].
[[nodiscard]] Tensor grid_sampler_2d(const Tensor& input, const Tensor& grid,
                                     Interpolation interpolation_mode = Interpolation::bilinear,
                                     GridPadding padding_mode = GridPadding::zeros,
                                     bool align_corners = false);

/// The same for [N, C, D, H, W] and [N, d, h, w, 3], without bicubic interpolation.
[[nodiscard]] Tensor grid_sampler_3d(const Tensor& input, const Tensor& grid,
                                     Interpolation interpolation_mode = Interpolation::bilinear,
                                     GridPadding padding_mode = GridPadding::zeros,
                                     bool align_corners = false);

/// Whichever of the two suits the rank of `input`.
[[nodiscard]] Tensor grid_sampler(const Tensor& input, const Tensor& grid,
                                  Interpolation interpolation_mode = Interpolation::bilinear,
                                  GridPadding padding_mode = GridPadding::zeros,
                                  bool align_corners = false);

/// The grid that applies the affine maps `theta`, [N, 2, 3] or [N, 3, 4], to give images of shape
/// `size`.
[[nodiscard]] Tensor affine_grid_generator(const Tensor& theta, const Shape& size,
                                           bool align_corners = false);

}  // namespace strata

#pragma GCC visibility pop
