#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "trial.h"

// Gives a call other sizes, and keeps as much as can be guessed of what makes it a valid call.
namespace strata::opchecking {

/// Dimensions that are equally long are taken to belong together, so this maps sizes to sizes.
struct Resizing {
  std::map<int64_t, int64_t> sizes;
  /// Whether an integer argument that equals a size follows it, as `head_size` would.
  bool moves_integers = false;
  /// Whether a dimension that shrinks keeps its end, rather than its start.
  bool keeps_end = false;
};

[[nodiscard]] bool can_be_resized(const Trial& trial);

/// The sizes that may be changed. The first tensor's last and first come first.
[[nodiscard]] Dims sizes_of(Arguments args);

/// Ways to change `size` to `target` or a little more, the most cautious first.
[[nodiscard]] std::vector<Resizing> resizings_of(const Trial& trial, int64_t size, int64_t target);

/// How far `size` can shrink before an index, a position or another tensor's rows may lie beyond
/// it.
[[nodiscard]] int64_t least_size(const Trial& trial, int64_t size);

/// Whether any argument may be an index or a position.
[[nodiscard]] bool has_positions(const Trial& trial);

/// Whether growing `size` would repeat the elements of an integer tensor beside floating ones.
[[nodiscard]] bool has_indices_along(Arguments args, int64_t size);

/// Of all the tensors together, were they resized.
[[nodiscard]] double elements_after(Arguments args, const Resizing& resizing);

/// New elements are old ones, and floats are then moved up to 5% toward zero.
[[nodiscard]] Values resized(const Trial& trial, const Resizing& resizing);

}  // namespace strata::opchecking
