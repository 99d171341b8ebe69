#pragma once

#include <strata/graph/detail/splice.h>

#include <optional>
#include <vector>

#include "rewrite/compare.h"
#include "rewrite/edits.h"

namespace strata::rewriting {

/// Decides whether occurrences in one graph can be cut out, given those that have been taken.
class Sites {
 public:
  Sites(const Graph& graph, const Terms& terms);

  /// An edit that lacks only its fragment. Nothing if cutting `found` out could show elsewhere.
  /// With `must_be_last`, the fragment goes where the last of the calls stood.
  [[nodiscard]] std::optional<Edit> edit_for(const Occurrence& found, bool must_be_last) const;

  /// What a replacement must keep of each result.
  [[nodiscard]] std::vector<Promise> promises_for(const Occurrence& found) const;
  /// Whether each result that was a view, where that could show, is the same view in `fragment`.
  [[nodiscard]] bool keeps_views(const Occurrence& found, const Fragment& fragment) const;
  /// Whether each hooked result is a tensor of its own in `fragment`, and feeds no call of either
  /// side. Otherwise its hook would see another share of the gradient.
  [[nodiscard]] static bool keeps_hooks(const Occurrence& found, const Fragment& fragment);

  void take(const Edit& edit);
  [[nodiscard]] bool is_taken(size_t position) const { return is_taken_[position]; }

 private:
  class Site;

  [[nodiscard]] bool shows_aliasing(const Item& item) const;

  ShapeEnv env_;
  const Terms& terms_;
  detail::PreservedCalls preserved_;
  /// What those take and give.
  std::unordered_set<const Memory*> crossing_;
  std::vector<bool> is_taken_;
  /// For each node, the position at which its work is done once the taken edits are made.
  std::vector<size_t> places_;
};

}  // namespace strata::rewriting
