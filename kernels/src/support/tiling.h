#pragma once

#include <strata/core/tensor_spec.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "support/transfer.h"

namespace strata::cpu {

/// How many elements make it worth waking a thread.
inline constexpr int64_t elementwise_grain = 16384;

/// How many elements are gathered or converted at a time, so that all operands' stay in L1.
inline constexpr int64_t buffer_elements = 1024;

/// An address for each operand of a loop.
using Addresses = SmallVector<std::byte*, 8>;

/// The order in which an elementwise loop visits its operands. It broadcasts them, sorts and merges
/// the dimensions, and cuts the innermost two into tiles of at most `buffer_elements`. It depends
/// on layouts alone, so it serves any tensors that have them.
class Tiling {
 public:
  /// `operands[0]` is written, and the others broadcast to it. A null one is a single element.
  explicit Tiling(std::span<const TensorSpec* const> operands);

  /// For a loop that needs no buffers, where a tile is only the unit in which threads share work.
  void lengthen_tiles();

  /// How many tiles there are.
  [[nodiscard]] int64_t count() const { return count_; }
  /// Of every tile but those at the edges.
  [[nodiscard]] Extent extent() const { return extent_; }
  /// How many tiles make up `elements`, and at least one.
  [[nodiscard]] int64_t tiles_in(int64_t elements) const {
    return std::max<int64_t>(1, elements / (extent_.rows * extent_.columns));
  }

  [[nodiscard]] Tile tile(size_t operand, std::byte* corner) const {
    return {corner, stride(1, operand), stride(0, operand)};
  }

  /// Whether each of the operand's tiles is a run of adjacent elements of `dtype`.
  [[nodiscard]] bool is_run(size_t operand, DType dtype) const;
  /// Whether each of the operand's tiles is one element over and over.
  [[nodiscard]] bool is_repeat(size_t operand) const {
    return stride(0, operand) == 0 && (extent_.rows == 1 || stride(1, operand) == 0);
  }

  /// Calls `visit(corners, extent)` for each tile from `begin` to `end`, given the address of each
  /// operand's first element. A null follows the corners, for a loop's absent inputs.
  template <class Visit>
  void for_each(std::byte* const* origins, int64_t begin, int64_t end, const Visit& visit) const {
    Position at = position(origins, begin);
    for (int64_t tile = begin; tile != end; ++tile) {
      const int64_t rows_left = sizes_[1] - at.indices[1];
      visit(at.corners.data(), Extent{std::min(extent_.rows, rows_left),
                                      std::min(extent_.columns, sizes_[0] - at.indices[0])});
      if (extent_.columns >= sizes_[0] && extent_.rows < rows_left) {
        shift(at, 1, extent_.rows);
      } else if (tile + 1 != end) {
        advance(at);
      }
    }
  }

 private:
  struct Position {
    Dims indices;
    Addresses corners;
  };

  [[nodiscard]] int64_t stride(size_t axis, size_t operand) const {
    return strides_[(axis * operands_) + operand];
  }
  /// How far along `axis` one tile is from the next.
  [[nodiscard]] int64_t step(size_t axis) const {
    return axis == 0 ? extent_.columns : axis == 1 ? extent_.rows : 1;
  }

  void add_axis(std::span<const TensorSpec* const> operands, size_t from_end);
  [[nodiscard]] bool bring_transposed_axis_in();
  [[nodiscard]] int64_t tiles_along(size_t axis) const;
  void count_tiles();
  [[nodiscard]] Position position(std::byte* const* origins, int64_t tile) const;
  void advance(Position& at) const;
  void shift(Position& at, size_t axis, int64_t distance) const {
    at.indices[axis] += distance;
    const int64_t* stride = &strides_[axis * operands_];
    for (std::byte*& corner : std::span(at.corners.data(), operands_)) {
      corner += distance * *stride++;
    }
  }

  int64_t count_ = 0;
  Extent extent_{1, 1};
  size_t operands_;
  /// Of the axes, innermost first. There are at least two: a tile's columns and its rows.
  Dims sizes_;
  /// In bytes: for each axis, one for each operand.
  SmallVector<int64_t, 30> strides_;
};

/// `extent` elements of `dtype` that lie one after another.
[[nodiscard]] inline Tile packed_tile(std::byte* data, Extent extent, DType dtype) {
  return {data, extent.columns * element_size(dtype), element_size(dtype)};
}

/// The room that `convert_tile` needs.
inline constexpr size_t staging_bytes = 2 * buffer_elements * sizeof(std::complex<double>);

/// Copies a tile while converting its elements to `via`, and then to `to_dtype`. Unless the dtypes
/// are all the same, it has at most `buffer_elements`.
void convert_tile(const Tile& to, DType to_dtype, const Tile& from, DType from_dtype, DType via,
                  Extent extent, std::byte* staging);

}  // namespace strata::cpu
