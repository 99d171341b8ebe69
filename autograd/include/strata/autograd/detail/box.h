#pragma once

#include <strata/core/tensor_spec.h>

#include <cstdint>
#include <optional>

namespace strata::detail {

/// A view told as indexing: one index or one range in each dimension of its base, and then a
/// rearrangement of what those leave. `x.t()[1]` is `select(x, 1, 1)`, however it was taken.
struct Box {
  /// A `select` or a `slice` of what the steps before it leave.
  struct Step {
    int64_t dim = 0;
    bool is_select = false;
    SymInt start;
    std::optional<SymInt> end;
    int64_t step = 1;
  };

  [[nodiscard]] bool is_rearranged() const {
    return !order.empty() || !new_dims.empty() || reshaped_from.has_value();
  }

  SmallVector<Step, 2> steps;
  /// For `permute`. Empty if the dimensions are in order.
  Dims order;
  /// The view's dimensions of size 1 that the base does not have, in rising order.
  Dims new_dims;
  /// The shape that the steps leave, if the view is a `reshape` of that.
  std::optional<Shape> reshaped_from;
};

/// Nothing unless `view` is a box of `base` for every value of their symbols. Records no guard, and
/// the box's steps record none either.
[[nodiscard]] std::optional<Box> find_box(const TensorSpec& base, const TensorSpec& view);

}  // namespace strata::detail
