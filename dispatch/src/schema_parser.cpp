#include <fmt/ranges.h>
#include <strata/dispatch/schema.h>

#include <algorithm>
#include <array>

#include "schema_scanner.h"
#include "schema_syntax.h"

namespace strata {
namespace {

using Base = Type::Base;

/// A type that PyTorch's parser takes, and what to write in its place.
struct ForeignType {
  std::string_view name;
  std::string_view fix;
};

constexpr std::array<ForeignType, 14> foreign_types{{
    {"Any", "define an overload for each type"},
    {"Dict", "pass its keys and its values as two lists"},
    {"Dimname", "pass the dimension's number as an int"},
    {"None", "write `-> ()` for an operator without results"},
    {"NoneType", "write `-> ()` for an operator without results"},
    {"QScheme", "pass an int or a str"},
    {"Storage", "pass a Tensor"},
    {"Stream", "a kernel runs on the current stream of its device"},
    {"Union", "define an overload for each type"},
    {"__torch__", "an object of a class cannot be passed, so pass its tensors and numbers"},
    {"complex", "pass its two parts as floats"},
    {"double", "write `float`, which is a C++ double"},
    {"int64_t", "write `int`, which is a C++ int64_t"},
    {"std", "write `str` for a std::string, `T[]` for a std::vector and `T?` for a std::optional"},
}};

bool may_be_listed(const Type& element) {
  return element.holds_tensors() || (!element.is_optional && (element.base <= Base::string ||
                                                              element.base >= Base::sym_float));
}

class Parser : detail::SchemaScanner {
 public:
  using SchemaScanner::SchemaScanner;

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
    if (!is_at_end()) {
      fail("the end of the schema");
    }
    return schema;
  }

 private:
  std::vector<Parameter> arguments() {
    std::vector<Parameter> all;
    bool keyword_only = false;
    bool has_defaults = false;
    expect("(");
    comma_separated(")", [&] {
      if (!keyword_only && accept("*")) {
        keyword_only = true;
        expect(",");
      }
      Parameter next = argument(all);
      next.is_keyword_only = keyword_only;
      // PyTorch excuses lists from this rule.
      if (has_defaults && !keyword_only && !next.default_value && !next.type.is_list) {
        fail(fmt::format("a default for '{}', since an argument before it has one", next.name));
      }
      has_defaults = has_defaults || next.default_value.has_value();
      all.push_back(std::move(next));
    });
    return all;
  }

  Parameter argument(const std::vector<Parameter>& earlier) {
    if (earlier.size() == detail::max_arguments) {
      fail(fmt::format("at most {} arguments", detail::max_arguments));
    }
    Parameter parameter = typed_parameter();
    const size_t name_start = position();
    parameter.name = name("the argument's name");
    if (std::ranges::find(earlier, parameter.name, &Parameter::name) != earlier.end()) {
      fail_at(name_start, fmt::format("a name other than '{}', which is taken", parameter.name));
    }
    if (accept("=")) {
      const size_t start = position();
      Type& type = parameter.type;
      // None is the only default that a tensor can have, so `Tensor x=None` means `Tensor?`.
      type.is_optional =
          type.is_optional || (type.holds_tensors() && !type.is_list && peek() == 'N');
      parameter.default_value = detail::read_default(*this, type);
      parameter.default_text = since(start);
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
    const size_t start = position();
    Parameter parameter;
    Type& type = parameter.type;
    type.base = base_type();
    parameter.alias = marks(type);
    while (accept("[")) {
      make_list_of(type, start);
      parameter.list_alias = marks(type);
    }
    return parameter;
  }

  Base base_type() {
    const size_t start = position();
    if (peek() == '(') {
      refuse(start, "tuples", "make each element an argument or a result of its own");
    }
    if (accept("...")) {
      refuse(start, "operators with any number of arguments or results", "use a list");
    }
    const std::string_view text = word(".:");
    const auto names =
        std::span(detail::base_type_names).first(static_cast<size_t>(Base::int_list));
    if (const auto found = std::ranges::find(names, text); found != names.end()) {
      return static_cast<Base>(found - names.begin());
    }
    const std::string_view root = text.substr(0, text.find_first_of(".:"));
    if (const auto* const foreign = std::ranges::find(foreign_types, root, &ForeignType::name);
        foreign != foreign_types.end()) {
      refuse(start, fmt::format("type '{}'", text), foreign->fix);
    }
    fail_at(start, fmt::format("a type ({})", fmt::join(names, ", ")));
  }

  /// Reads a `?` and an annotation, in either order.
  std::optional<AliasInfo> marks(Type& type) {
    type.is_optional = accept("?");
    std::optional<AliasInfo> alias = annotation(type);
    type.is_optional = type.is_optional || accept("?");
    return alias;
  }

  /// From after the opening bracket.
  void make_list_of(Type& type, size_t start) {
    const bool is_integers = type.accepts(Value::Kind::int_list) && type.length == 0;
    if (!may_be_listed(type) || (type.is_list && !is_integers)) {
      refuse(start, fmt::format("lists of {}", type),
             "a list holds Tensor, Tensor?, int, float, bool, Scalar, str or int[], or their Sym "
             "forms");
    }
    if (type.is_list) {
      type.base = type.base == Base::integer ? Base::int_list : Base::sym_int_list;
    }
    type.is_list = true;
    type.has_optional_elements = type.is_optional;
    if (peek() != ']') {
      type.length = to_number<uint8_t>(word()).value_or(0);
      if (type.length == 0) {
        fail("a length from 1 to 255");
      }
    }
    expect("]");
  }

  std::optional<AliasInfo> annotation(const Type& type) {
    const size_t start = position();
    if (accept_own_write()) {
      // A number is passed by value, so a write to it means nothing.
      if (type.holds_tensors() || type.is_list) {
        require_tensors(type, start);
        return AliasInfo{.before = {}, .after = {}, .is_write = true};
      }
      return std::nullopt;
    }
    if (!accept("(")) {
      return std::nullopt;
    }
    require_tensors(type, start);
    AliasInfo alias;
    alias.before = alias_sets();
    alias.is_write = accept("!");
    if (accept("->")) {
      alias.after = alias_sets();
    }
    expect(")");
    return alias;
  }

  void require_tensors(const Type& type, size_t start) const {
    if (!type.holds_tensors()) {
      fail_at(start, "no alias annotation, which only tensors take");
    }
  }

  /// `!` is short for a write to a set of its own. libtorch numbers those: `($0! -> )`.
  bool accept_own_write() {
    if (!accept("($")) {
      return accept("!");
    }
    if (!to_number<size_t>(word())) {
      fail("the number of an alias set");
    }
    expect("!");
    (void)accept("->");
    expect(")");
    return true;
  }

  std::vector<std::string> alias_sets() {
    std::vector<std::string> sets;
    do {
      sets.push_back(accept("*") ? "*" : name("an alias set, such as 'a' or '*'"));
    } while (accept("|"));
    return sets;
  }
};

}  // namespace

Schema Schema::parse(std::string_view text) { return Parser(text).schema(); }

}  // namespace strata
