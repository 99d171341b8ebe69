#pragma once

#include <strata/graph/graph.h>

#include <optional>

// What the calls of a graph do with a matrix that they are given.
namespace strata::detail {

/// For a call that only passes its first operand on as a matrix: whether it transposes it.
[[nodiscard]] std::optional<bool> passes_matrix_on(const Node& node);

/// A call that has a form for narrow weights.
struct WeightUse {
  /// The positions of the weight, of the input or the indices, and of any bias.
  size_t weight;
  size_t input;
  std::optional<size_t> bias = std::nullopt;
  bool is_lookup = false;
  /// Whether each result comes from one row of the weight, rather than from one column.
  bool goes_by_rows = true;
};

[[nodiscard]] std::optional<WeightUse> weight_use_of(const Node& node);

}  // namespace strata::detail
