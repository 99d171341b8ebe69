#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "layers/finisher.h"

// The vector loops of layers. Packed weights are cut into *panels* of a few vectors' worth of
// output channels, each a row of those for every term of the sum. A *tile* of sums, a few positions
// by a panel, stays in registers while the terms go by.
namespace strata::cpu {

/// The output channels are filled up to a multiple of this, which suits vectors of any length.
inline constexpr int64_t channel_unit = 16;
inline constexpr int64_t widest_panel = 64;
inline constexpr int64_t layer_tile_rows = 6;

/// Terms whose factors are adjacent in the image.
struct TermRun {
  /// From the first element of a position's window.
  int64_t offset;
  int64_t length;
};

struct LayerTile {
  /// The window of each position. Spare ones repeat the last.
  std::array<const float*, layer_tile_rows> windows;
  int64_t rows;
  std::span<const TermRun> runs;
  const float* panel;
  /// Of the panel.
  int64_t width;
  /// Rows that are `widest_panel` apart, with room for a whole tile.
  float* sums;
  bool accumulates;
  /// Weights that will be needed next, and how many bytes of them to fetch with each term.
  const float* upcoming;
  int64_t fetch_step;
  /// For `multiply_channels`: a bit for each term of each position that lies in the padding.
  std::array<uint64_t, layer_tile_rows> in_padding;
};

/// 4 x 4 positions of an image, by rows. One in the padding points to zeros.
using WinogradPatch = std::array<const float*, 16>;

/// The sums of 2 x 2 results, before the transform back.
struct WinogradSums {
  /// 16 rows, `stride` apart.
  const float* sums;
  int64_t stride;
  /// Their rows in the result, or -1 for one beyond the edge.
  std::array<int64_t, 4> rows;
  int64_t column;
  int64_t columns;
};

struct LayerLoops {
  int64_t panel_width;
  void (*multiply)(const LayerTile& tile);
  /// `multiply` where each of `columns` channels has its own filter. Each run is one term.
  void (*multiply_channels)(const LayerTile& tile, int64_t columns);
  /// Stores sums, whose rows are `widest_panel` apart, through the epilogue.
  void (*finish)(const Finisher::Operands& operands, const float* sums, const ResultPatch& patch);
  /// Writes 16 rows of `channels`, `stride` apart.
  void (*transform_patch)(const WinogradPatch& patch, int64_t channels, float* to, int64_t stride);
  /// False if a sum is not finite.
  bool (*finish_patch)(const Finisher::Operands& operands, const WinogradSums& patch);
};

/// As compiled for this processor.
[[nodiscard]] const LayerLoops& layer_loops();

}  // namespace strata::cpu
