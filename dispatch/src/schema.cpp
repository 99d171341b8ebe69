#include <fmt/ranges.h>
#include <strata/dispatch/schema.h>

#include <algorithm>

#include "schema_syntax.h"

namespace strata {
namespace {

/// Whether `test` holds for some set that the parameter is in, before the call or after it.
template <class Test>
bool any_set(const Parameter& parameter, const Test& test) {
  const auto in = [&](const std::optional<AliasInfo>& alias) {
    return alias &&
           (std::ranges::any_of(alias->before, test) || std::ranges::any_of(alias->after, test));
  };
  return in(parameter.alias) || in(parameter.list_alias);
}

bool is_in(const Parameter& parameter, std::string_view set) {
  return any_set(parameter, [&](const std::string& name) { return name == set; });
}

bool share_named_set(const Parameter& a, const Parameter& b) {
  return any_set(a, [&](const std::string& set) { return set != "*" && is_in(b, set); });
}

std::string annotation_text(const std::optional<AliasInfo>& alias) {
  if (!alias) {
    return "";
  }
  if (alias->before.empty()) {
    return "!";
  }
  const std::string after =
      alias->after.empty() ? "" : fmt::format(" -> {}", fmt::join(alias->after, "|"));
  return fmt::format("({}{}{})", fmt::join(alias->before, "|"), alias->is_write ? "!" : "", after);
}

std::string type_text(const Type& type, std::string_view alias, std::string_view list_alias) {
  std::string text(detail::base_type_names.at(static_cast<size_t>(type.base)));
  text += alias;
  if (type.is_list) {
    text += fmt::format("{}[{}]{}", type.has_optional_elements ? "?" : "",
                        type.length > 0 ? std::to_string(type.length) : "", list_alias);
  }
  return type.is_optional ? text + '?' : text;
}

}  // namespace

std::string Schema::full_name() const { return overload.empty() ? name : name + '.' + overload; }

std::string_view Schema::bare_name() const {
  return std::string_view(name).substr(name.rfind(':') + 1);
}

std::optional<size_t> Schema::find_argument(std::string_view argument_name) const {
  const auto found = std::ranges::find(arguments, argument_name, &Parameter::name);
  return found == arguments.end() ? std::nullopt : std::optional<size_t>(found - arguments.begin());
}

bool Schema::is_mutating() const { return std::ranges::any_of(arguments, &Parameter::is_written); }

std::optional<size_t> Schema::aliased_argument(size_t result) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (share_named_set(results.at(result), arguments[i])) {
      return i;
    }
  }
  return std::nullopt;
}

[[gnu::flatten]] bool Schema::returns_views() const {
  return std::ranges::any_of(results, [&](const Parameter& result) {
    return !result.is_written() && std::ranges::any_of(arguments, [&](const Parameter& argument) {
      return may_alias(result, argument);
    });
  });
}

bool may_alias(const Parameter& a, const Parameter& b) {
  const bool is_annotated = a.alias || a.list_alias || b.alias || b.list_alias;
  if (!is_annotated || !a.type.holds_tensors() || !b.type.holds_tensors()) {
    return false;
  }
  const bool a_wild = is_in(a, "*");
  const bool b_wild = is_in(b, "*");
  return share_named_set(a, b) || (a_wild && (b_wild || b.type.is_list)) ||
         (b_wild && a.type.is_list);
}

std::string to_string(const Type& type) { return type_text(type, "", ""); }

std::string to_string(const Parameter& parameter) {
  std::string text = type_text(parameter.type, annotation_text(parameter.alias),
                               annotation_text(parameter.list_alias));
  if (!parameter.name.empty()) {
    text += ' ' + parameter.name;
  }
  return parameter.default_value ? text + '=' + parameter.default_text : text;
}

std::string to_string(const Schema& schema) {
  std::vector<std::string> arguments;
  bool keyword_only = false;
  for (const Parameter& argument : schema.arguments) {
    if (argument.is_keyword_only && !std::exchange(keyword_only, true)) {
      arguments.emplace_back("*");
    }
    arguments.push_back(to_string(argument));
  }
  const std::string results = fmt::format("{}", fmt::join(schema.results, ", "));
  return fmt::format("{}({}) -> {}", schema.full_name(), fmt::join(arguments, ", "),
                     schema.results.size() == 1 ? results : '(' + results + ')');
}

}  // namespace strata
