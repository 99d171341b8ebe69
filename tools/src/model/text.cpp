#include "model/text.h"

#include <algorithm>
#include <cmath>

namespace strata::tools {

std::string printable_error(std::string_view message) {
  std::string text;
  for (const char letter : printable(message, /*keeps_lines=*/true)) {
    text += letter;
    text += letter == '\n' ? "  " : "";
  }
  return text;
}

std::string describe(const ResultSpec& result) {
  if (const auto* const spec = std::get_if<TensorSpec>(&result)) {
    return fmt::format("{}{}", spec->dtype, spec->shape);
  }
  if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
    return list->size() == 1 ? describe(list->front()) : fmt::format("{} tensors", list->size());
  }
  return to_string(std::get<Value>(result));
}

std::string_view short_type(std::string_view type) {
  type = type.substr(0, type.find('<'));
  return type.substr(type.find_last_of(".:") + 1);
}

std::string rounded(SymInt count, std::string_view unit) {
  if (count.is_symbolic() || count.word() < 1000) {
    return fmt::format("{}{}{}", count, unit.empty() ? "" : " ", unit);
  }
  auto amount = static_cast<double>(count.word()) / 1000;
  std::string_view prefixes = "kMGTPE";
  while (std::round(amount) >= 1000) {
    amount /= 1000;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.3g} {}{}", amount, prefixes[0], unit);
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) {
    cell = printable(cell);
  }
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(alignments_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += alignments_[i] == 'r' ? fmt::format("  {:>{}}", row[i], widths[i])
                                    : fmt::format("  {:<{}}", row[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace strata::tools
