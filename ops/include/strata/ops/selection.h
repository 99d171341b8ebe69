#pragma once

#include <strata/core/tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A `Tensor?[] indices` argument, as a shape rule takes it.
using IndexSpecs = std::vector<std::optional<TensorSpec>>;
using IndexSpecSpan = std::span<const std::optional<TensorSpec>>;

[[nodiscard]] SmallVector<std::optional<TensorSpec>, 4> specs_of(
    const std::vector<Tensor>& indices);

[[nodiscard]] constexpr bool is_mask(DType dtype) {
  return dtype == DType::boolean || dtype == DType::uint8;
}

/// The shape that `before` and entry `entry` of `indices`, of this `shape`, broadcast to.
[[nodiscard]] Shape broadcast_positions(const Shape& before, const Shape& shape, size_t entry);

/// What a list of indices picks out of a tensor, as far as shapes tell.
struct Selection {
  /// One entry of the list that holds a tensor.
  struct Index {
    size_t entry;
    /// The first of the dimensions that it spans.
    int64_t dim;
  };

  /// Throws unless `list` can index `self`.
  Selection(const TensorSpec& self, IndexSpecSpan list);

  /// The shape of what is selected, given the shape that the positions broadcast to.
  [[nodiscard]] Shape shape(const Shape& broadcast) const;

  /// The same, where `count` is the size that `is_counted` leaves open.
  [[nodiscard]] Shape shape_with_count(SymInt count) const;

  /// The dimension of the selection that has that size.
  [[nodiscard]] int64_t counted_dim() const { return place + std::ssize(positions) - 1; }

  SmallVector<Index, 4> indices;
  /// The dimensions that stay whole, and their sizes.
  Dims kept;
  Shape kept_sizes;
  /// How many of those come before the dimensions of the positions.
  int64_t place = 0;
  /// The shape that the positions broadcast to.
  Shape positions;
  /// Whether the last size in `positions` is open, being the number of true elements in a mask.
  bool is_counted = false;
  /// A bound on that number, if a plain one is known.
  std::optional<int64_t> max_count;
};

}  // namespace strata

#pragma GCC visibility pop
