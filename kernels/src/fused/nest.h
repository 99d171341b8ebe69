#pragma once

#include <strata/kernels/detail/fused_loop.h>

#include <span>
#include <vector>

namespace strata::cpu {

using detail::AxisSet;
using detail::FusedBody;
using detail::FusedNode;

[[nodiscard]] inline bool has_axis(AxisSet axes, size_t axis) { return ((axes >> axis) & 1U) != 0; }

/// How a fused loop visits its elements: its axes, merged and with the innermost first, and the
/// tiles that they are cut into.
struct Nest {
  Nest(const FusedBody& body, const Dims& given_sizes, std::span<const Dims> given_strides);

  /// A set of the body's axes, as one of these.
  [[nodiscard]] AxisSet translate(AxisSet given) const;
  [[nodiscard]] int64_t tiles_along(size_t axis) const {
    return (sizes[axis] + extents[axis] - 1) / extents[axis];
  }
  /// How many positions `axes` have in `box`, which is `sizes` or a tile's extents.
  [[nodiscard]] static int64_t count(const Dims& box, AxisSet axes = ~AxisSet{0});

  Dims sizes;
  /// For each operand, in bytes.
  std::vector<Dims> strides;
  /// Of every tile but those at the edges.
  Dims extents;
  /// The axes that have several tiles, the one that moves fastest first.
  Dims order;
  /// Those axes as a set.
  AxisSet cut = 0;

 private:
  struct Access {
    size_t operand;
    int64_t item_size;
    double elements;
  };

  void sort_axes(const Dims& given_sizes, std::span<const Dims> given_strides);
  void merge_axes(const FusedBody& body);
  void lengthen_rows(const FusedBody& body);
  void choose_tiles(const FusedBody& body);
  void choose_order();
  [[nodiscard]] std::optional<size_t> transposed_axis() const;

  std::vector<Access> accesses_;
  /// For each axis, one of the body's that it stands for.
  Dims origins_;
};

}  // namespace strata::cpu
