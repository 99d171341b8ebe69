#include "guard_sources.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "expression.h"
#include "format.h"
#include "modules.h"
#include "symbols.h"

namespace strata::pt2 {
namespace {

std::optional<size_t> index_in(std::string_view text, int base = 10) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), index, base);
  return error == std::errc() && end == text.end() ? std::optional(index) : std::nullopt;
}

/// Moves one escape of a Python string from `text`, and gives it as JSON's.
std::string take_escape(std::string_view& text) {
  const char kind = text.size() > 1 ? text[1] : '\0';
  const size_t digits = kind == 'x' ? 2 : kind == 'U' ? 8 : 0;
  const std::string_view escape = text.substr(0, 2 + digits);
  text.remove_prefix(escape.size());
  if (digits == 0) {
    return std::string(kind == '\'' ? "'" : escape);
  }
  const size_t code = index_in(escape.substr(2), 16).value_or(0);
  return code < 0x10000
             ? fmt::format("\\u{:04x}", code)
             : fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

/// The value of Python's `repr` of a key, as PyTorch would write it in a container's context.
/// Throws IoError if it is none.
Json key_from(std::string_view text) {
  if (text.starts_with('<')) {  // "<Color.RED: 1>"
    text = text.substr(0, text.find(':'));
    return tagged("name", text.substr(text.rfind('.') + 1));
  }
  static const std::map<std::string_view, std::string_view> words{
      {"True", "true"}, {"False", "false"}, {"None", "null"}, {"(", "["}, {",)", "]"}, {")", "]"}};
  std::string json;
  for (char quote = 0; !text.empty();) {
    const char c = text[0];
    if (quote != 0 && c == '\\') {
      json += take_escape(text);
      continue;
    }
    const auto word = std::ranges::find_if(
        words, [&](const auto& each) { return quote == 0 && text.starts_with(each.first); });
    if (word != words.end()) {
      json += word->second;
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
      json += '"';
    } else {
      json += c == '"' ? "\\\"" : std::string(1, c);
    }
    text.remove_prefix(word != words.end() ? word->first.size() : 1);
  }
  return Json::parse(json);
}

/// Equal for equal keys. A member of an enum goes by its name.
std::string key_text(const Json& key) {
  return (key.is<Object>() && key.find("name") != nullptr ? tagged("name", key["name"]) : key)
      .dump();
}

/// What PyTorch makes of a key when it names an input after its path.
std::string word_for(std::string_view key) {
  std::string word;
  for (const unsigned char c : key) {
    if (c < 0x80 || c >= 0xc0) {  // One for each code point.
      word += c < 0x80 && std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '_';
    }
  }
  return word;
}

/// Takes `suffix` off `text`, and then `[index]` after it if that is asked for.
bool drops(std::string_view& text, std::string_view suffix, size_t* index = nullptr) {
  std::string_view rest = text;
  if (index != nullptr) {
    const size_t open = rest.rfind('[');
    const auto found = open != std::string_view::npos && rest.ends_with(']')
                           ? index_in(rest.substr(open + 1, rest.size() - open - 2))
                           : std::nullopt;
    *index = found.value_or(0);
    rest = found ? rest.substr(0, open) : "";
  }
  if (!rest.ends_with(suffix)) {
    return false;
  }
  text = rest.substr(0, rest.size() - suffix.size());
  return true;
}

}  // namespace

GuardSources::GuardSources(const Json& module) : module_(module) {
  const Array& specs = module["signature"]["input_specs"].items();
  const Array& inputs = module["graph"]["inputs"].items();
  for (size_t i = 0; i < std::min(specs.size(), inputs.size()); ++i) {
    if (const std::string& tag = specs[i].choice().first;
        tag == "user_input" || tag == "constant_input") {
      const std::string* const name = name_in(inputs[i]);
      input_names_.push_back(name != nullptr ? *name : "");
      inputs_by_name_.emplace(input_names_.back(), input_names_.size() - 1);
    }
  }
  const Array& entries = module["module_call_graph"].items();
  const Json signature = entries.empty() ? Json() : entries[0]["signature"];
  const Json versioned = Json::parse(signature["in_spec"].string());
  arguments_ = versioned.items().size() == 2 ? read_item(versioned.items()[1], 0) : Item();
  if (arguments_.items.size() != 2 || arguments_.end_input != input_names_.size()) {
    throw IoError("the arguments of its root module do not match the inputs of its graph");
  }
  if (const Json* const names = signature.find("forward_arg_names")) {
    for (size_t i = 0; i < std::min(names->items().size(), arguments_.items[0].items.size()); ++i) {
      parameters_.emplace(names->items()[i].dump(), i);
    }
  }
}

GuardSources::Item GuardSources::read_item(const Json& spec, size_t first_input) const {
  Item item{.is_leaf = spec.find("type") == nullptr, .first_input = first_input};
  item.end_input = first_input + (item.is_leaf ? 1 : 0);
  if (item.is_leaf) {
    return item;
  }
  for (const Json& child : spec["children_spec"].items()) {
    item.end_input = item.items.emplace_back(read_item(child, item.end_input)).end_input;
  }
  const std::string& type = spec["type"].string();
  const Json names = names_in(type, spec["context"], module_.find("treespec_namedtuple_fields"));
  item.is_custom = !type.starts_with("builtins.") && !type.starts_with("collections.");
  if (names.is<Array>() && names.items().size() == item.items.size()) {
    item.is_mapping = type != "collections.namedtuple";
    for (size_t i = 0; i < item.items.size(); ++i) {
      item.positions.emplace(key_text(names.items()[i]), i);
    }
  }
  return item;
}

std::optional<std::vector<GuardSources::Key>> GuardSources::keys_of(std::string_view path) {
  std::vector<Key> keys;
  try {
    while (!path.empty() && keys.size() < limits::program_json_nesting) {
      const bool is_attribute = path[0] == '.';
      const std::string_view step =
          path.substr(0, is_attribute ? path.find_first_of(".[", 1) : subscript_length(path));
      if (!is_attribute && !(step.starts_with('[') && step.ends_with(']'))) {
        return std::nullopt;
      }
      const std::string_view text = step.substr(1, step.size() - (is_attribute ? 1 : 2));
      const Json key = is_attribute ? Json(text) : key_from(text);
      keys.push_back({key_text(key), index_in(text),
                      word_for(key.is<std::string>() ? std::string_view(key.string()) : text)});
      path.remove_prefix(step.size());
    }
  } catch (const IoError&) {
    return std::nullopt;
  }
  return path.empty() ? std::optional(keys) : std::nullopt;
}

/// `name` is what PyTorch would call `item` if it were an input.
std::optional<size_t> GuardSources::input_in(const Item& item, Path path,
                                             const std::string& name) const {
  if (item.is_leaf || path.empty()) {
    return item.is_leaf && path.empty() ? std::optional(item.first_input) : std::nullopt;
  }
  if (item.is_custom) {  // Its keys may show only in the names of the inputs.
    const auto inside = [&](const std::string& input_name) {
      const auto found = inputs_by_name_.find(input_name);
      return found != inputs_by_name_.end() && found->second >= item.first_input &&
                     found->second < item.end_input
                 ? std::optional(found->second)
                 : std::nullopt;
    };
    std::string whole = name;
    for (const Key& key : path) {
      whole += '_' + key.word;
    }
    if (inside(whole) && !inside(whole + "_1")) {  // The second to want a name gets that suffix.
      return inside(whole);
    }
  }
  const auto keyed = item.positions.find(path[0].json);
  const std::optional<size_t> position = keyed != item.positions.end() ? keyed->second
                                         : item.is_mapping             ? std::nullopt
                                                                       : path[0].index;
  return position && *position < item.items.size()
             ? input_in(item.items[*position], path.subspan(1), name + '_' + path[0].word)
             : std::nullopt;
}

std::optional<size_t> GuardSources::input_at(Path path) const {
  const Item& positional = arguments_.items[0];
  const Item& keywords = arguments_.items[1];
  const Key& parameter = path[0];
  const std::optional<size_t> index = path.size() > 1 ? path[1].index : std::nullopt;
  const auto in_positional = [&](const std::string& json, size_t used, const std::string& name) {
    const auto found = parameters_.find(json);
    return found != parameters_.end()
               ? input_in(positional.items[found->second], path.subspan(used), name)
               : std::nullopt;
  };
  const auto in_keywords = [&](Path rest) {
    const auto found = keywords.positions.find(rest[0].json);
    return found != keywords.positions.end()
               ? input_in(keywords.items[found->second], rest.subspan(1), rest[0].word)
               : std::nullopt;
  };

  if (parameter.json == R"("flat_args")" && path.size() == 2 && index &&
      *index < input_names_.size()) {
    return index;
  }
  if (parameters_.contains(parameter.json)) {
    return in_positional(parameter.json, 1, parameter.word);
  }
  if (const std::optional<size_t> input = in_keywords(path); input || path.size() == 1) {
    return input;
  }
  if (!index) {  // Of `**kwargs`.
    return in_keywords(path.subspan(1));
  }
  // Those of `*args` are listed as args_0, args_1 and so on.
  const std::string stem = parameter.json.substr(0, parameter.json.size() - 1);
  if (parameters_.contains(stem + "_0\"")) {
    return in_positional(fmt::format("{}_{}\"", stem, *index), 2,
                         fmt::format("{}_{}", parameter.word, *index));
  }
  // Without the names of the parameters, PyTorch says "args" for the pair of both kinds.
  return parameter.json == R"("args")" ? input_in(arguments_, path.subspan(1), "") : std::nullopt;
}

/// Where the example was a view, PyTorch may name a stride or the offset after a size of the base
/// that equals it. That is the least stride that no size of its own explains, or else the offset.
/// The offset goes first for dim 0, which no stride of the base depends on.
std::optional<GuardSource> GuardSources::size_of_base(size_t input, size_t dim) {
  const Json* const meta = module_["graph"]["tensor_values"].find(input_names_[input]);
  if (meta == nullptr) {
    return std::nullopt;
  }
  const auto is_unexplained = [&](const Json& number) {
    return number.find("as_expr") != nullptr &&
           expression_name(text_of(number)) != text_of(number) &&
           std::ranges::none_of((*meta)["sizes"].items(), [&](const Json& size) {
             return size.find("as_expr") != nullptr && text_of(size) == text_of(number);
           });
  };
  const Array& strides = (*meta)["strides"].items();
  std::optional<size_t> least;
  for (size_t d = 0; d < strides.size(); ++d) {
    if (is_unexplained(strides[d]) && (!least || hint_of(strides[d]) < hint_of(strides[*least]))) {
      least = d;
    }
  }
  const bool is_offset = is_unexplained((*meta)["storage_offset"]) && (dim == 0 || !least);
  const GuardSource::Part part = is_offset ? GuardSource::Part::offset : GuardSource::Part::stride;
  if ((!is_offset && !least) || base_dims_.try_emplace({input, part}, dim).first->second != dim) {
    return std::nullopt;
  }
  return GuardSource{.input = input, .part = part, .dim = least.value_or(0), .is_inferred = true};
}

std::optional<GuardSource> GuardSources::find(std::string_view source) {
  GuardSource found;
  if (drops(source, ".size()", &found.dim)) {
    found.part = GuardSource::Part::size;
  } else if (drops(source, ".stride()", &found.dim)) {
    found.part = GuardSource::Part::stride;
  } else if (drops(source, ".storage_offset()")) {
    found.part = GuardSource::Part::offset;
  }
  const bool is_of_base = found.part == GuardSource::Part::size && drops(source, "._base");
  const auto keys = source.starts_with("L[") ? keys_of(source.substr(1)) : std::nullopt;
  const std::optional<size_t> input = keys ? input_at(*keys) : std::nullopt;
  if (!input) {
    return std::nullopt;
  }
  found.input = *input;
  return is_of_base ? size_of_base(*input, found.dim) : found;
}

}  // namespace strata::pt2
