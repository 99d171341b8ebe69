#pragma once

#include <functional>

#include "convolution/convolution.h"

// A *tile* is a box of a convolution's windows in some of its samples. It is a convolution of its
// own, over the *patch* of the image that these windows cover. Copies that a kernel makes of its
// operands are then only as large as a tile.
namespace strata::cpu {

struct TileShape {
  /// The one tile that is all of `task`.
  explicit TileShape(const Convolution& task);
  bool operator==(const TileShape&) const = default;

  // In floating point, since with a vast padding they exceed any integer.
  [[nodiscard]] double windows_per_sample() const;
  [[nodiscard]] double patch_per_sample(const Windows& windows) const;

  /// Halves it along the axis that has the most windows, of those with more than `least`. Returns
  /// false if there is none.
  bool halve(const std::array<int64_t, 3>& least);

  int64_t samples;
  /// How many windows it has along each axis.
  std::array<int64_t, 3> counts;
};

/// What a patch has where its windows reach into the padding.
enum class PatchEdges : uint8_t {
  /// Zeros. Tiles of one shape are then the same convolution, with no padding where they were cut.
  zeros,
  /// Nothing. The patch is a view, and its `padding` may be any number, on one side only.
  clipped
};

/// Carries out `task` by calling `convolve_tile` on each tile, which must overwrite that tile's
/// result. The result may have the accumulator's dtype, while the operands have their own.
void convolve_in_tiles(const Convolution& task, const TileShape& shape, PatchEdges edges,
                       const std::function<void(const Convolution&)>& convolve_tile);

}  // namespace strata::cpu
