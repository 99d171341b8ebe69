#pragma once

#include <strata/dispatch/detail/own_mode.h>
#include <strata/export/export.h>

#include <optional>
#include <string>
#include <vector>

namespace strata::detail {

/// Makes the symbols for the dynamic sizes of one export, and notes where the module's code first
/// assumes more of one than was declared.
class SizeWatch final : public OwnMode {
 public:
  SizeWatch(ShapeEnv env, const std::vector<DynamicDim>& declared);

  /// What the module gets for a tensor among the examples: a dense one, with its dynamic sizes.
  [[nodiscard]] TensorSpec spec_for(const Tensor& example, std::string_view path);
  [[nodiscard]] SymInt integer_for(int64_t example, std::string_view name);

  /// Throws ExportError if a declaration named a tensor that `spec_for` was not given.
  void check_all_used() const;

  Values handle(const Op& op, Arguments args) override;

  /// Blames what has been assumed since the last look on this place in the current module.
  void look(std::string_view place, const Op* op = nullptr);

  /// Throws ExportError for the first assumption that was too strong.
  void finish();

 private:
  struct Symbol {
    std::string name;
    std::optional<SymRange> range;
    int64_t example;
    SymInt value;
  };

  [[nodiscard]] SymInt size_for(const DynamicSize& size, int64_t example, std::string_view where);
  [[nodiscard]] static std::optional<std::string> fault_of(const Symbol& symbol);

  ShapeEnv env_;
  const std::vector<DynamicDim>& declared_;
  std::vector<bool> is_used_;
  std::vector<Symbol> symbols_;
  size_t guards_seen_ = 0;
  std::optional<std::string> fault_;
};

}  // namespace strata::detail
