#pragma once

#include <optional>
#include <vector>

#include "rewrite/sketch.h"

namespace strata::rewriting {

/// The terms of a graph that compute what a pattern does.
struct Occurrence {
  /// One for each tensor parameter, and one for each result.
  std::vector<const Item*> inputs;
  std::vector<const Item*> results = {};
  /// The graph's constants and state that the pattern captures.
  std::vector<const Item*> captured = {};
  std::vector<const Term*> terms = {};
  /// Whether grad mode was off around it, rather than by the pattern's own choice.
  bool without_grad = false;
  /// Set if it is only some parts of a composite that `Autocast` takes whole.
  detail::PrecisionNote note = detail::PrecisionNote::none;
};

/// Holds `pattern`, which was traced for the inputs of `proposal`, against the graph.
[[nodiscard]] std::optional<Occurrence> compare(const Outline& pattern, const Proposal& proposal);

}  // namespace strata::rewriting
