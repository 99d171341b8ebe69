#include "modules.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace strata::pt2 {
namespace {

using Kind = ValueTree::Kind;

constexpr std::string_view named_tuple = "collections.namedtuple";

/// What would upset the splitting of a stack. Strata writes these as "%2C".
constexpr std::string_view reserved = "%,;()[]";

std::string escape_of(char c) { return fmt::format("%{:02X}", static_cast<int>(c)); }

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    result += reserved.find(c) == std::string_view::npos ? std::string(1, c) : escape_of(c);
  }
  return result;
}

std::string unescaped(std::string_view text) {
  if (text.find('%') == std::string_view::npos) {
    return std::string(text);
  }
  std::string result;
  while (!text.empty()) {
    const auto* const found = std::ranges::find_if(
        reserved, [&](char c) { return text[0] == '%' && text.starts_with(escape_of(c)); });
    result += found != reserved.end() ? *found : text[0];
    text.remove_prefix(found != reserved.end() ? 3 : 1);
  }
  return result;
}

/// Splits at each `separator` that stands outside brackets.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  int64_t depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == separator && depth == 0)) {
      parts.push_back(text.substr(start, i - start));
      start = i + 1;
    } else {
      depth += text[i] == '(' || text[i] == '[' ? 1 : text[i] == ')' || text[i] == ']' ? -1 : 0;
    }
    if (parts.size() > limits::module_nesting) {
      throw IoError("its modules are nested more than {} deep, which is the limit",
                    limits::module_nesting);
    }
  }
  return parts;
}

const char* plain_type(Kind kind) {
  return kind == Kind::map    ? "builtins.dict"
         : kind == Kind::list ? "builtins.list"
                              : "builtins.tuple";
}

ValueTree tree_from(const Json& spec, const Json* named_tuples) {
  if (spec.find("type") == nullptr) {
    return {};
  }
  std::vector<ValueTree> items;
  for (const Json& child : spec["children_spec"].items()) {
    items.push_back(tree_from(child, named_tuples));
  }
  const std::string& type = spec["type"].string();
  const Json names = names_in(type, spec["context"], named_tuples);
  std::vector<std::string> keys;
  bool has_other_keys = false;
  for (const Json& name : names.is<Array>() ? names.items() : Array()) {
    keys.push_back(name.is<std::string>() ? name.string() : name.dump());
    has_other_keys = has_other_keys || !name.is<std::string>();
  }
  Kind kind = Kind::map;
  if (!names.is<Array>() || keys.size() != items.size() ||
      std::set(keys.begin(), keys.end()).size() != keys.size()) {
    kind = type.ends_with("list") ? Kind::list : Kind::tuple;
    keys.clear();
  }
  const bool is_plain = type == plain_type(kind) && !has_other_keys;
  return {kind, items, std::move(keys),
          is_plain ? ValueTree::Origin() : ValueTree::Origin{type, spec["context"].dump()}};
}

Json spec_from(const ValueTree& tree, Json& named_tuples) {
  Json spec = Object{{"type", {}}, {"context", {}}, {"children_spec", Array()}};
  if (tree.kind() == Kind::leaf) {
    return spec;
  }
  for (const ValueTree& item : tree.items()) {
    spec.at("children_spec").append(spec_from(item, named_tuples));
  }
  const Json keys = Array(tree.keys().begin(), tree.keys().end());
  if (const auto& [type, context] = tree.origin(); !type.empty()) {
    spec.at("type") = type;
    spec.at("context") = Json::parse(context);
    if (type == named_tuple && tree.kind() == Kind::map) {
      named_tuples.at(spec["context"].string()) = tagged("field_names", keys);
    }
  } else {
    spec.at("type") = plain_type(tree.kind());
    spec.at("context") = tree.kind() == Kind::map ? keys.dump() : "null";
  }
  return spec;
}

}  // namespace

std::string checked_name(std::string_view name) {
  if (name.size() > limits::name_bytes) {
    throw IoError("the name {} has {} bytes, and the limit is {}", in_quotes(name), name.size(),
                  limits::name_bytes);
  }
  if (std::cmp_greater(std::ranges::count(name, '.'), limits::module_nesting)) {
    throw IoError("{} is nested more than {} deep, which is the limit", in_quotes(name),
                  limits::module_nesting);
  }
  return std::string(name);
}

ModuleStack read_stack(std::string_view text) {
  ModuleStack stack;
  for (const std::string_view item : split(text, ';')) {
    const std::vector<std::string_view> parts = split(item, ',');
    if (parts.size() != 3 || (stack.empty() && !parts[1].empty())) {
      return {};
    }
    if (stack.empty() || !parts[1].empty()) {
      stack.push_back({checked_name(unescaped(parts[1])), unescaped(parts[2]),
                       read_call_name(parts[0]).second});
    }
  }
  return stack;
}

std::string write_stack(const ModuleStack& stack) {
  std::string text;
  for (const ModuleFrame& frame : stack) {
    const std::string path = escaped(frame.path);
    text += fmt::format("{}L__self__{},{},{}", text.empty() ? "" : ";",
                        write_call_name(path, frame.call), path, escaped(frame.type));
  }
  return text;
}

std::pair<std::string, int64_t> read_call_name(std::string_view name) {
  const size_t mark = name.rfind('@');
  uint32_t call = 0;
  const bool is_numbered =
      mark != std::string_view::npos &&
      std::from_chars(name.begin() + mark + 1, name.end(), call).ptr == name.end();
  return {std::string(is_numbered ? name.substr(0, mark) : name), is_numbered ? call : 0};
}

std::string write_call_name(std::string_view path, int64_t call) {
  return call == 0 ? std::string(path) : fmt::format("{}@{}", path, call);
}

Json names_in(const std::string& type, const Json& context, const Json* named_tuples) {
  if (type == named_tuple) {
    const Json* const fields =
        named_tuples != nullptr ? named_tuples->find(context.string()) : nullptr;
    return fields != nullptr ? (*fields)["field_names"] : Json();
  }
  if (context.is<Object>()) {
    return context.find("dict_context") != nullptr ? context["dict_context"] : Json();
  }
  if (!context.is<std::string>() || !context.string().starts_with('[')) {
    return {};
  }
  Json names = Json::parse(context.string());
  // A dataclass lists the fields that it holds, and then those that are None.
  const bool is_dataclass = !type.starts_with("builtins.") && !type.starts_with("collections.") &&
                            names.items().size() == 2 && names.items()[0].is<Array>();
  return is_dataclass ? names.items()[0] : names;
}

ValueTree read_tree(std::string_view text, const Json* named_tuples) {
  const Json versioned = Json::parse(text);
  if (versioned.items().size() != 2 || versioned.items()[0].integer() != 1) {
    throw IoError("the structure {} has an unknown version", in_quotes(text));
  }
  return tree_from(versioned.items()[1], named_tuples);
}

std::string write_tree(const ValueTree& tree, Json& named_tuples) {
  return Json(Array{1, spec_from(tree, named_tuples)}).dump();
}

}  // namespace strata::pt2
