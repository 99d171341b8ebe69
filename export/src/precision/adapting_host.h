#pragma once

#include <strata/graph/detail/host.h>

#include <optional>
#include <unordered_set>

#include "precision/conversion.h"

namespace strata::detail {

/// The tensors of one run that are wider than the model's dtype only because `Conversion` could not
/// tell theirs. Each result is entered or removed, so no address outlives its tensor's meaning.
using Widened = std::unordered_set<const void*>;

/// Makes the calls of a graph whose tensors have other dtypes than it was exported with, because of
/// `to(dtype)` or `Autocast`. Without either it makes them as they are.
class AdaptingHost : public GraphHost {
 public:
  AdaptingHost(const std::optional<Conversion>& conversion, Widened& widened)
      : conversion_(conversion), widened_(widened) {}

  Values call(const Node& node, Values& args) override;
  Tensor constant(const Node& node) override;

  /// Gives each widened tensor the model's dtype, for `values` that leave the graphs.
  [[nodiscard]] Values settled(Values values) const;

 protected:
  [[nodiscard]] Widened& widened() const { return widened_; }

 private:
  /// Whether it has widened a dtype among them.
  bool convert_arguments(const Node& node, Values& args) const;
  void replace_extremes(const Node& node, Values& args) const;
  [[nodiscard]] Values call_unmixed(const Node& node, Arguments args) const;

  std::optional<Conversion> conversion_;
  Widened& widened_;
};

}  // namespace strata::detail
