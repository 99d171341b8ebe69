#pragma once

#include <strata/plan/detail/planner.h>

#include <string_view>
#include <vector>

namespace strata::planning {

using detail::Words;

/// All that a call is known by, but for the elements of its tensors.
struct Signature {
  /// Gives why no plan could take these arguments, if so.
  [[nodiscard]] std::string_view assign(const detail::PlannedCall& call);

  /// Makes it that of a call in which the function writes to memory that two operands share.
  void entangle() { kind[0] |= 2; }
  [[nodiscard]] bool is_entangled() const { return (kind[0] & 2) != 0; }

  /// What every call of one plan has in common.
  Words kind;
  /// The sizes and then the strides of each tensor, and each integer.
  Words layout;
  /// Where each tensor begins in its storage.
  Words offsets;
  /// For each argument, the first that is the very same tensor.
  std::vector<size_t> originals;

 private:
  void find_originals(Arguments args);

  std::vector<size_t> table_;
};

/// A flag for each word of a layout.
using Variation = std::vector<bool>;

/// The sizes and integers that are symbolic in the graph of `call`, or else all or no sizes.
[[nodiscard]] Variation expected_variation(const detail::PlannedCall& call, bool of_all_sizes);

/// A graph with just an input for each of `args`, which has symbols for the words that vary.
[[nodiscard]] Graph graph_for(Arguments args, const Variation& varies);

/// The symbols of a graph that `graph_for` began, or nothing unless it serves `args`.
[[nodiscard]] std::optional<Bindings> admit(const Graph& graph, Arguments args);

/// Empty if this thread's calls go straight to the kernels.
[[nodiscard]] std::string_view obstacle_on_thread(bool reads_variables);

}  // namespace strata::planning
