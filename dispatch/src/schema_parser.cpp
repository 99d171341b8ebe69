#include <fmt/ranges.h>
#include <strata/dispatch/schema.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "schema_syntax.h"

namespace strata {
namespace {

using Base = Type::Base;

bool is_name_part(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

/// ATen writes the default of an enumeration as its name or as its number.
std::optional<Value> parse_enumerator(std::string_view word, Base base) {
  // ATen's numbers 8 to 10 are the complex types, and 12 to 14 the quantised ones.
  static constexpr std::array<std::string_view, 16> numbered_dtypes = {
      "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64",
      "",      "",     "",      "bool",  "",      "",        "",        "bfloat16"};
  const auto number = parse_number<size_t>(word);
  if (base == Base::dtype) {
    const std::string_view name = number && *number < numbered_dtypes.size()
                                      ? numbered_dtypes[*number]
                                      : (word == "long" ? "int64" : word);
    if (const auto dtype = parse_dtype(name)) {
      return Value(*dtype);
    }
  } else if (base == Base::memory_format) {
    if (number && *number <= static_cast<size_t>(MemoryFormat::channels_last_3d)) {
      return Value(static_cast<MemoryFormat>(*number));
    }
    if (const auto format = parse_memory_format(word)) {
      return Value(*format);
    }
  } else if (base == Base::layout && (word == "strided" || word == "0")) {
    return Value(Layout::strided);
  } else if (base == Base::integer && word == "Mean") {
    return Value(1);
  }
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Schema schema() {
    Schema schema;
    schema.name = name("the operator's name");
    if (accept("::")) {
      schema.name += "::" + name("the operator's name");
    }
    if (accept(".")) {
      schema.overload = name("an overload name");
      if (schema.overload == "default") {
        fail("an overload name other than 'default', which stands for none");
      }
    }
    schema.arguments = arguments();
    expect("->");
    if (accept("(")) {
      comma_separated(")", [&] { schema.results.push_back(result()); });
    } else {
      schema.results.push_back(result());
    }
    if (peek() != '\0' || position_ != text_.size()) {
      fail("the end of the schema");
    }
    return schema;
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    throw SchemaError("malformed schema: expected {} at column {} of \"{}\"", expected,
                      position_ + 1, text_);
  }

  char peek() {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return position_ < text_.size() ? text_[position_] : '\0';
  }

  bool accept(std::string_view token) {
    peek();
    const bool found = text_.substr(position_).starts_with(token);
    position_ += found ? token.size() : 0;
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      fail(fmt::format("'{}'", token));
    }
  }

  /// The longest run of name characters and of those in `extra`.
  std::string_view word(std::string_view extra = {}) {
    peek();
    const size_t start = position_;
    while (position_ < text_.size() && (is_name_part(text_[position_]) ||
                                        extra.find(text_[position_]) != std::string_view::npos)) {
      ++position_;
    }
    return text_.substr(start, position_ - start);
  }

  std::string name(std::string_view what) {
    if (!is_name_part(peek()) || std::isdigit(static_cast<unsigned char>(peek())) != 0) {
      fail(what);
    }
    return std::string(word());
  }

  template <class Item>
  void comma_separated(std::string_view closer, const Item& item) {
    if (accept(closer)) {
      return;
    }
    for (item(); !accept(closer); item()) {
      if (!accept(",")) {
        fail(fmt::format("',' or '{}'", closer));
      }
    }
  }

  std::vector<Parameter> arguments() {
    std::vector<Parameter> all;
    bool keyword_only = false;
    expect("(");
    comma_separated(")", [&] {
      if (!keyword_only && accept("*")) {
        keyword_only = true;
        expect(",");
      }
      Parameter next = argument(all);
      next.is_keyword_only = keyword_only;
      if (!keyword_only && !next.default_value && !all.empty() && all.back().default_value) {
        fail(fmt::format("a default for '{}', since the argument before it has one", next.name));
      }
      all.push_back(std::move(next));
    });
    return all;
  }

  Parameter argument(const std::vector<Parameter>& earlier) {
    if (earlier.size() == detail::max_arguments) {
      fail(fmt::format("at most {} arguments", detail::max_arguments));
    }
    Parameter parameter = typed_parameter();
    parameter.name = name("the argument's name");
    if (std::ranges::find(earlier, parameter.name, &Parameter::name) != earlier.end()) {
      position_ -= parameter.name.size();
      fail(fmt::format("a name other than '{}', which is taken", parameter.name));
    }
    if (accept("=")) {
      peek();
      const size_t start = position_;
      parameter.default_value = default_value(parameter.type);
      parameter.default_text = text_.substr(start, position_ - start);
    }
    return parameter;
  }

  Parameter result() {
    Parameter parameter = typed_parameter();
    if (is_name_part(peek())) {
      parameter.name = name("the result's name");
    }
    return parameter;
  }

  Parameter typed_parameter() {
    Parameter parameter;
    Type& type = parameter.type;
    const std::string_view base = word();
    const auto* const found = std::ranges::find(detail::base_type_names, base);
    if (found == detail::base_type_names.end()) {
      position_ -= base.size();
      fail(fmt::format("a type ({})", fmt::join(detail::base_type_names, ", ")));
    }
    type.base = static_cast<Base>(found - detail::base_type_names.begin());
    parameter.alias = annotation(type);
    type.is_optional = accept("?");
    if (accept("[")) {
      list_suffix(type);
      parameter.list_alias = annotation(type);
      type.is_optional = accept("?");
    }
    return parameter;
  }

  void list_suffix(Type& type) {
    type.is_list = true;
    type.has_optional_elements = type.is_optional;
    if (type.base > Base::boolean || (type.has_optional_elements && !type.holds_tensors())) {
      fail("a list of Tensor, Tensor?, int, SymInt, float or bool");
    }
    if (peek() != ']') {
      type.length = parse_number<uint8_t>(word()).value_or(0);
      if (type.length == 0) {
        fail("a length from 1 to 255");
      }
    }
    expect("]");
  }

  std::optional<AliasInfo> annotation(const Type& type) {
    if (peek() != '(' && peek() != '!') {
      return std::nullopt;
    }
    if (!type.holds_tensors()) {
      fail("no alias annotation, which only tensors take");
    }
    if (accept("!")) {  // Short for a write to a set of its own.
      return AliasInfo{.before = {}, .after = {}, .is_write = true};
    }
    expect("(");
    AliasInfo alias;
    alias.before = alias_sets();
    alias.is_write = accept("!");
    if (accept("->")) {
      alias.after = alias_sets();
    }
    expect(")");
    return alias;
  }

  std::vector<std::string> alias_sets() {
    std::vector<std::string> sets;
    do {
      sets.push_back(accept("*") ? "*" : name("an alias set, such as 'a' or '*'"));
    } while (accept("|"));
    return sets;
  }

  Value default_value(const Type& type) {
    const size_t start = position_;
    const Value written = accept("[") ? list(type.base) : single(type.base);
    std::optional<Value> value = detail::convert(written, type);
    if (!value || (type.holds_tensors() && written.is_number())) {
      position_ = start;
      fail(fmt::format("a default of type {}", type));
    }
    return std::move(*value);
  }

  Value single(Base base) {
    if (peek() == '"' || peek() == '\'') {
      return quoted();
    }
    const std::string_view text = word("+-.");
    if (auto enumerator = parse_enumerator(text, base)) {
      return std::move(*enumerator);
    }
    if (text == "None") {
      return {};
    }
    if (text == "True" || text == "False") {
      return text == "True";
    }
    if (const auto integer = parse_number<int64_t>(text); integer && base != Base::floating) {
      return *integer;
    }
    if (const auto number = parse_number<double>(text)) {
      return *number;
    }
    position_ -= text.size();
    fail("a default value");
  }

  template <class List>
  Value list_of(Base base) {
    List items;
    comma_separated("]", [&] {
      const Value item = single(base);
      if (!Type{.base = base}.accepts(item.kind())) {
        fail(fmt::format("an element of type {}", Type{.base = base}));
      }
      items.push_back(item.as<typename List::value_type>());
    });
    return items;
  }

  Value list(Base base) {
    if (base == Base::floating) {
      return list_of<std::vector<double>>(base);
    }
    return base == Base::boolean ? list_of<std::vector<bool>>(base) : list_of<Dims>(Base::integer);
  }

  Value quoted() {
    const char quote = text_[position_++];
    std::string contents;
    for (; position_ < text_.size() && text_[position_] != quote; ++position_) {
      if (text_[position_] == '\\' && position_ + 1 < text_.size()) {
        const char escaped = text_[++position_];
        const size_t control = std::string_view("ntr").find(escaped);
        contents += control == std::string_view::npos ? escaped : "\n\t\r"[control];
      } else {
        contents += text_[position_];
      }
    }
    expect({&quote, 1});
    return contents;
  }

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace

Schema Schema::parse(std::string_view text) { return Parser(text).schema(); }

}  // namespace strata
