#pragma once

#include <strata/core/shape_env.h>
#include <strata/dispatch/mode.h>

#include <map>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Adds up the flop rules of the calls, forward and backward. An operator with no rule counts for
/// nothing. It reads no data, so it works on fakes, and symbolic sizes give symbolic counts.
class FlopCounter final : public Mode {
 public:
  struct Flops {
    SymInt forward;
    SymInt backward;
  };

  Values handle(const Op& op, Arguments args) override;
  [[nodiscard]] bool needs_parts(const Op& composite) const override;

  [[nodiscard]] SymInt total() const { return total_; }

  /// By full name, for the operators that have a rule.
  [[nodiscard]] const std::map<std::string, SymInt>& by_op() const { return by_op_; }

  /// By path, for the modules that did any work. Each includes those beneath it.
  [[nodiscard]] const std::map<std::string, Flops>& by_module() const { return by_module_; }

  /// A line for each entry of `by_op()`, and one for the total.
  [[nodiscard]] std::string table() const;

 private:
  SymInt total_;
  std::map<std::string, SymInt> by_op_;
  std::map<std::string, Flops> by_module_;
  /// Keeps the symbols in the counts alive.
  std::optional<ShapeEnv> env_;
};

}  // namespace strata

#pragma GCC visibility pop
