#pragma once

#include <strata/export/rewrite.h>

#include <string>

#include "rewrite/edits.h"
#include "rewrite/sketch.h"
#include "unflatten/routine.h"

namespace strata::rewriting {

/// What a search needs to know of a graph's surroundings.
struct Surroundings {
  TermOptions terms = {};
  /// The module of the nodes that list none.
  std::string path = {};
  /// Unset if a module might lose a call that follows its mode, and nothing would record that.
  bool tracks_modes = true;
  bool is_converted = false;
  /// For the graph of a module, the other calls that it serves.
  std::span<const detail::SpecsByPort> other_calls = {};
};

/// One call of `replace_pattern`. It changes no graph that it is given.
class Search {
 public:
  Search(const detail::PatternRule& rule, const PatternOptions& options)
      : rule_(rule), options_(options), sketches_(rule, options.examples) {}

  /// The edits for `graph` and its subgraphs.
  [[nodiscard]] GraphEdits run(const Graph& graph, const Surroundings& around);

  [[nodiscard]] size_t matches() const { return matches_; }
  [[nodiscard]] const ModeLosses& mode_losses() const { return mode_losses_; }

 private:
  class InGraph;

  const detail::PatternRule& rule_;
  const PatternOptions& options_;
  Sketches sketches_;
  size_t matches_ = 0;
  ModeLosses mode_losses_;
};

}  // namespace strata::rewriting
