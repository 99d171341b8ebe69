#pragma once

#include <strata/dispatch/batch_rule.h>
#include <strata/ops/sliding_window.h>

#include <string_view>

#include "support/checks.h"

// What the operators that slide a window over images share. `rank` counts the spatial dimensions,
// which are the last ones.
namespace strata {

/// The argument `name` with a value for each spatial dimension, where one may stand for all. Throws
/// ValueError for another length, or for a value below `least`.
[[nodiscard]] Shape per_dimension(std::string_view name, const Shape& values, int64_t rank,
                                  int64_t least);

/// `shape` with `sizes` for its last ones.
[[nodiscard]] Shape with_spatial_sizes(Shape shape, const Shape& sizes);

/// Throws ShapeError unless `x` is [channels, ...] or [batch, channels, ...] with no spatial size
/// of 0.
void require_images(NamedSpec x, int64_t rank);

/// `require_images`, and at least one channel. Only a batch may be empty.
void require_channels(NamedSpec x, int64_t rank);

/// `x` with its dimension `dim` split into one for each example of the call, and the rest.
[[nodiscard]] Tensor split_examples(const BatchCall& call, const Tensor& x, int64_t dim,
                                    SymInt rest);

/// For an operator whose tensors all start with a batch of samples if the first has `full_rank`
/// dimensions, and all lack it otherwise.
[[nodiscard]] BatchRule batch_as_samples(int64_t full_rank);

}  // namespace strata
