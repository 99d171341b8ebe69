#pragma once

#include <strata/dispatch/shape_rule.h>
#include <strata/graph/printable.h>

#include <string>
#include <string_view>
#include <vector>

// Showing what a model file holds, none of whose names is to be trusted.
namespace strata::tools {

/// An error made printable. Its later lines are indented, so that none passes for other output.
[[nodiscard]] std::string printable_error(std::string_view message);

/// "float32[s0, 8]"
[[nodiscard]] std::string describe(const ResultSpec& result);

/// "Linear" for "torch.nn.modules.linear.Linear" and for "strata::nn::Linear".
[[nodiscard]] std::string_view short_type(std::string_view type);

/// "25.6 M" for 25,557,032, or "25.6 MB" with that `unit`. A symbolic count is shown as it is.
[[nodiscard]] std::string rounded(SymInt count, std::string_view unit = {});

/// Indented rows in columns.
class Table {
 public:
  /// An 'l' or an 'r' for each column.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  void add(std::vector<std::string> cells);
  [[nodiscard]] size_t size() const { return rows_.size(); }
  [[nodiscard]] std::string text() const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace strata::tools
