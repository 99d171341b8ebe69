#include "functions.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

namespace strata::tools {
namespace {

using HeadersByFunction = std::multimap<std::string, std::string>;

const HeadersByFunction& declared_functions() {
  static const HeadersByFunction declared = [] {
    std::istringstream lines(
#include "declared_functions.inc"
    );
    HeadersByFunction found;
    for (std::string header, function; lines >> header >> function;) {
      found.emplace(function, header);
    }
    return found;
  }();
  return declared;
}

/// Whether an operator has this name with its namespace, in any overload.
bool is_operator_name(const std::string& name) {
  return std::ranges::count(all_ops(), name, &Op::name) > 0;
}

std::string function_name(std::string_view bare) {
  static const std::map<std::string_view, std::string_view> symbols = {
      {"__and__", "&"},     {"__iand__", "&="},    {"__or__", "|"},      {"__ior__", "|="},
      {"__xor__", "^"},     {"__ixor__", "^="},    {"__lshift__", "<<"}, {"__ilshift__", "<<="},
      {"__rshift__", ">>"}, {"__irshift__", ">>="}};
  if (const auto symbol = symbols.find(bare); symbol != symbols.end()) {
    return fmt::format("operator{}", symbol->second);
  }
  return std::string(bare.substr(bare.starts_with('_') ? 1 : 0));
}

bool is_low_level(std::string_view header) { return header.ends_with("/low_level.h"); }

/// Pointwise operators and reductions, and any other that has an `out` overload. Low-level and
/// underscored operators need none.
bool needs_out_function(const Op& op, const DeclaredFunction& function) {
  const bool computes =
      (op.has_tag(Tag::pointwise) || op.has_tag(Tag::reduction)) && !op.schema().is_mutating();
  return (computes || is_out_form(op)) && !is_low_level(function.header) &&
         !op.schema().bare_name().starts_with('_');
}

}  // namespace

bool is_built_in(const Op& op) {
  return op.name().starts_with("aten::") || op.name().starts_with("strata::") ||
         op.name().starts_with("higher_order::") || op.name().starts_with("quantized_decomposed::");
}

bool is_out_form(const Op& op) {
  return std::ranges::any_of(op.schema().arguments, [](const Parameter& argument) {
    return argument.is_keyword_only && argument.is_written();
  });
}

std::vector<DeclaredFunction> functions_of(const Op& op) {
  const std::string_view bare = op.schema().bare_name();
  const std::string name = function_name(bare);
  const bool is_underscored = bare.starts_with('_');
  const bool has_twin =
      is_operator_name(fmt::format("aten::{}{}", is_underscored ? "" : "_", name));
  const bool is_higher_order = op.name().starts_with("higher_order::");

  std::vector<DeclaredFunction> functions;
  const auto [first, last] = declared_functions().equal_range(name);
  for (auto each = first; each != last; ++each) {
    const std::string& header = each->second;
    if (header.starts_with("higher_order/") == is_higher_order &&
        (!has_twin || is_low_level(header) == is_underscored)) {
      functions.push_back({is_low_level(header) ? "low_level::" + name : name, header});
    }
  }
  return functions;
}

bool has_out_function(const DeclaredFunction& function) {
  return declared_functions().contains(function.name + "_out");
}

std::vector<std::string> missing_functions() {
  std::set<std::string> missing;
  for (const Op& op : all_ops()) {
    if (!is_built_in(op)) {
      continue;
    }
    const std::vector<DeclaredFunction> functions = functions_of(op);
    if (functions.empty()) {
      missing.insert(fmt::format("{} has no function; declare {} in <strata/kernels/>", op.name(),
                                 function_name(op.schema().bare_name())));
    } else if (needs_out_function(op, functions[0]) && !has_out_function(functions[0])) {
      missing.insert(fmt::format("{} has no out function; declare {}_out in <strata/kernels/>",
                                 op.name(), functions[0].name));
    }
  }
  return {missing.begin(), missing.end()};
}

}  // namespace strata::tools
