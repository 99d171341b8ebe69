#pragma once

#include <strata/dispatch/library.h>

#include <functional>
#include <optional>
#include <vector>

namespace strata::detail {

/// Gives a twin the tags and the derivative rules of the operator that it stands for. A twin lasts
/// for good, but that operator may gain rules or be defined anew.
class TwinRules {
 public:
  /// Is given the arguments of the twin before each rule is, and may throw.
  using Check = std::function<void(Arguments)>;

  /// Brings `twin` up to date with `op`.
  void refresh(const Op& twin, const Op& op, const Check& check);

 private:
  /// What a rule cannot look up as it runs.
  struct Facts {
    friend bool operator==(const Facts&, const Facts&) = default;

    uint32_t tags = 0;
    bool has_jvp = false;
    bool derives_jvp = false;
    std::vector<size_t> non_differentiable_results;
  };

  Facts facts_;
  std::optional<Library> library_;
};

}  // namespace strata::detail
