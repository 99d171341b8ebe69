#pragma once

#include <strata/core/text.h>

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// A fact about an operator that its schema cannot state. Modes read tags instead of names.
enum class Tag : uint8_t {
  /// Each result element depends only on the matching elements of the broadcast arguments.
  pointwise,
  reduction,
  /// The results are views of the first argument, and depend on its geometry alone.
  view,
  /// Changes the geometry or the storage of the written argument, as `transpose_` does.
  changes_metadata,
  random,
  /// The size or the kind of a result depends on the elements of an argument.
  data_dependent,
  /// No gradient flows through it, as with `detach`, `zeros_like` and comparisons.
  non_differentiable,
  /// Returns a view without declaring one, on purpose. Schema-check allows it.
  hides_view,
  /// Returns its argument itself, so that modes can adopt a constant. Schema-check allows it.
  adopts_constant,
  /// Reads the storage of its first argument by raw offsets, as `as_strided` does, so the results
  /// depend on that argument's layout and on the memory around it.
  addresses_storage,
  /// Under autocast, runs in the narrow dtype: it is quick there, and accumulates in float32
  /// anyway.
  autocast_narrow,
  /// Under autocast, runs in float32: it needs the range or the precision.
  autocast_wide,
  /// Linear in its floating tensor arguments taken together, so its tangent is itself applied to
  /// theirs.
  linear,
  /// May leave elements of its result as it found them in memory.
  uninitialized,
  /// Does something beyond giving its results, such as talking to another process. No pass drops,
  /// merges or folds it.
  effectful,
  /// Takes tensors on different devices, as `copy_` does. Its results are on the first one's.
  crosses_devices,
  /// Takes the tensors of its `Tensor?[]` argument from CPU too, wherever the others are.
  cpu_indices,
  /// Two runs on the same arguments may differ by rounding, as sums of atomic additions do.
  nondeterministic,
  /// Complex-differentiable, with a vjp rule that multiplies by the derivative as it does for real
  /// numbers. Autograd adds the conjugations that a complex gradient needs.
  holomorphic,
};

[[nodiscard]] std::string_view to_string(Tag tag);

}  // namespace strata

template <>
struct fmt::formatter<strata::Tag> : strata::detail::TextFormatter<strata::Tag> {};

#pragma GCC visibility pop
