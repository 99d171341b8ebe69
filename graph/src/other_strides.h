#pragma once

#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/host.h>

#include <unordered_set>

namespace strata::detail {

/// How a graph runs on an input that it cannot copy, and whose strides are not its example's. Views
/// and writes go to the input itself. Any other call gets a copy in the traced layout, so what it
/// computes lies as the rest of the graph expects.
class OtherStrides {
 public:
  OtherStrides() = default;
  OtherStrides(const Graph& graph, const Aliases& aliases);

  [[nodiscard]] bool suits(const Node& input) const { return inputs_.contains(&input); }

  /// Makes those copies for one run.
  class Host final : public GraphHost {
   public:
    Host(const OtherStrides& plan, Bindings& bindings) : plan_(plan), bindings_(bindings) {}

    [[nodiscard]] Values call(const Node& node, Values& args) override;

   private:
    const OtherStrides& plan_;
    Bindings& bindings_;
  };

 private:
  std::unordered_set<const Node*> inputs_;
  /// Those of the graph's operands through which a call reads such an input.
  std::unordered_set<const Port*> reads_;
};

}  // namespace strata::detail
