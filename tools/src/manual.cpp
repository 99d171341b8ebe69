#include "manual.h"

#include <fmt/ranges.h>
#include <strata/dispatch/op.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>

namespace strata::tools {
namespace {

constexpr std::string_view introduction = R"(# Operators

These have PyTorch's names, arguments and semantics. The headers in `<strata/kernels/>` declare C++ functions for the
usual ones, and say where they differ. Any can be called by name, as in `get_op("aten::hypot").call({x, y})`.
`strata ops NAME` gives each schema and what runs at each key. An operator with no namespace here is in `aten`.

A *primitive* has its own kernel and rules. A *composite* is made of other operators, so modes and traces see its
parts. `strata ops --markdown` prints this page from the registry.
)";

/// All that shares one name, with or without a trailing underscore.
struct ManualRow {
  std::set<std::string> overloads;
  std::set<std::string_view> kinds;
  bool has_in_place_form = false;
};

/// "Advanced indexing", for an operator that is defined in advanced_indexing.cpp.
std::string family_of(const Op& op) {
  if (op.name().starts_with("higher_order::")) {
    return "Higher-order operators";
  }
  std::string title = std::filesystem::path(op.registrations()[0].location.file).stem();
  std::ranges::replace(title, '_', ' ');
  title[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(title[0])));
  return title;
}

bool is_built_in(const Op& op) {
  return op.name().starts_with("aten::") || op.name().starts_with("strata::") ||
         op.name().starts_with("higher_order::");
}

}  // namespace

std::string operator_manual() {
  std::map<std::string, std::map<std::string, ManualRow>> families;
  for (const Op& op : all_ops()) {
    if (!is_built_in(op)) {
      continue;
    }
    const std::string stem = op.name().substr(0, op.name().size() - 1);
    const bool is_in_place_form = op.schema().is_mutating() && op.name().ends_with('_') &&
                                  std::ranges::count(all_ops(), stem, &Op::name) > 0;
    const std::string& name = is_in_place_form ? stem : op.name();
    ManualRow& row = families[family_of(op)][name.substr(name.starts_with("aten::") ? 6 : 0)];
    row.has_in_place_form = row.has_in_place_form || is_in_place_form;
    row.overloads.insert(op.schema().overload.empty() ? "default" : op.schema().overload);
    row.kinds.insert(op.is_composite() ? "composite" : "primitive");
  }
  std::string text(introduction);
  for (const auto& [family, rows] : families) {
    text += fmt::format(
        "\n## {}\n\n| operator | overloads | in place | kind |\n|---|---|---|---|\n", family);
    for (const auto& [name, row] : rows) {
      text += fmt::format("| `{}` | {} | {} | {} |\n", name, fmt::join(row.overloads, ", "),
                          row.has_in_place_form ? "yes" : "", fmt::join(row.kinds, ", "));
    }
  }
  return text;
}

}  // namespace strata::tools
