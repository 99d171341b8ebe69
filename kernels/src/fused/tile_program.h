#pragma once

#include <array>
#include <vector>

#include "fused/nest.h"
#include "fused/tile_folds.h"
#include "pointwise/block.h"
#include "support/transfer.h"

namespace strata::cpu {

/// The addresses that a tile's instructions count from.
struct Bases {
  static constexpr uint32_t null = 0;
  /// The thread's buffers.
  static constexpr uint32_t buffers = 1;
  /// Eight bytes for each node: its number, or the value that its totals start from.
  static constexpr uint32_t constants = 2;
  /// Then come the tile's corners in the operands, and in the totals of reductions across tiles.
  static constexpr uint32_t corners = 3;
};

/// The totals of a reduction whose elements lie in several tiles.
struct RunningTotals {
  size_t node;
  DType dtype;
  /// Its place among the corners.
  size_t corner;
  /// In bytes.
  Dims strides;
  int64_t count;
};

/// One call of a loop, on part of a tile.
struct TileInstruction {
  enum class Kind : uint8_t { apply, convert, copy, fold, fetch };

  struct Address {
    uint32_t base = Bases::null;
    int64_t offset = 0;
  };

  Kind kind;
  int64_t repeats = 1;
  /// The output, and then the inputs.
  std::array<Address, 1 + max_inputs> addresses = {};
  /// For `apply`. A `convert` goes from its `dtype` to its `compute_dtype`, and a `fetch` is of
  /// `count` bytes.
  Block block = {};
  BlockFunction loop = nullptr;
  /// For `copy`, without their addresses.
  Tile to = {};
  Tile from = {};
  Extent extent = {};
  FoldFunction fold = nullptr;
  FoldBlock folded = {};
  /// How far each address moves on with a repeat.
  std::array<int64_t, 1 + max_inputs> steps = {};
};

/// The calls that a fused body comes to on tiles of one shape.
struct TileProgram {
  TileProgram(const FusedBody& body, const Nest& nest, const Dims& extents,
              std::span<const RunningTotals> totals);

  static void run(std::span<const TileInstruction> instructions, std::byte* const* bases);

  /// What stays the same while the tiles move along the fastest axis.
  std::vector<TileInstruction> prelude;
  std::vector<TileInstruction> instructions;
  int64_t buffer_bytes = 0;
};

}  // namespace strata::cpu
