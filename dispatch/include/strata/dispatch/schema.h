#pragma once

#include <strata/dispatch/value.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A schema is malformed, or C++ code disagrees with one.
class SchemaError : public Error {
 public:
  using Error::Error;
};

/// The annotation in `Tensor(a! -> a|b)`. The set "*" is the wildcard.
struct AliasInfo {
  std::vector<std::string> before;
  /// Empty unless the annotation has an arrow.
  std::vector<std::string> after;
  bool is_write = false;

  friend bool operator==(const AliasInfo&, const AliasInfo&) = default;
};

struct Type {
  enum class Base : uint8_t {
    tensor,
    integer,
    sym_int,
    floating,
    boolean,
    sym_bool,
    scalar,
    string,
    dtype,
    layout,
    device,
    memory_format,
    generator,
    callable,
    sym_float,
    // The elements of `int[][]` and `SymInt[][]`, so only with `is_list`.
    int_list,
    sym_int_list,
  };

  [[nodiscard]] bool holds_tensors() const { return base == Base::tensor; }

  /// Whether a value of this kind can be passed as it is.
  [[nodiscard]] bool accepts(Value::Kind kind) const;

  friend bool operator==(const Type&, const Type&) = default;

  Base base = Base::tensor;
  /// `Tensor?`, `int[]?`
  bool is_optional = false;
  bool is_list = false;
  /// `Tensor?[]`
  bool has_optional_elements = false;
  /// The N of `int[N]`, or 0.
  int length = 0;
};

/// An argument or a result.
struct Parameter {
  [[nodiscard]] bool is_written() const {
    return (alias && alias->is_write) || (list_alias && list_alias->is_write);
  }

  /// Results need none.
  std::string name;
  Type type;
  /// Of the tensor, or of each tensor in a list: `Tensor(a)`, `Tensor(a)[]`.
  std::optional<AliasInfo> alias;
  /// Of a list as a whole: `Tensor[](a)`.
  std::optional<AliasInfo> list_alias;
  std::optional<Value> default_value;
  /// The default as it was written.
  std::string default_text;
  bool is_keyword_only = false;
};

using Keyword = std::pair<std::string, Value>;

/// An operator's name, arguments and results, and its promises about aliasing and mutation, in
/// ATen's notation:
///
///     aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)
struct Schema {
  /// Throws SchemaError, with the column and what was expected there.
  [[nodiscard]] static Schema parse(std::string_view text);

  /// "aten::add_.Tensor"
  [[nodiscard]] std::string full_name() const;

  /// "add_"
  [[nodiscard]] std::string_view bare_name() const;

  [[nodiscard]] std::optional<size_t> find_argument(std::string_view argument_name) const;

  /// Whether any argument is written.
  [[nodiscard]] bool is_mutating() const;

  /// The argument whose named alias set `results[result]` is in, if any: it promises to be that
  /// argument (if written) or a view of it.
  [[nodiscard]] std::optional<size_t> aliased_argument(size_t result) const;

  /// Whether some result is a view of an argument, or may be.
  [[nodiscard]] bool returns_views() const;

  /// One value for each argument: matches keywords to names, fills in defaults, and converts where
  /// a call may (a number for a Tensor, one int for an `int[N]`, a list of ints for a `float[]` or
  /// a `Scalar[]`, any empty list for any list). Throws TypeError.
  [[nodiscard]] Values bind(Arguments positional, std::span<const Keyword> keywords = {}) const;

  /// With its namespace, if it has one: "aten::add_".
  std::string name;
  std::string overload;
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;
};

/// Whether a schema lets the two share storage: they have a named set in common, or both are
/// wildcards, or one is a wildcard and the other a list of tensors.
[[nodiscard]] bool may_alias(const Parameter& a, const Parameter& b);

namespace detail {

/// The list of `items`, or nothing unless each is a `base`. Floats and bools are held as plain
/// numbers, so a symbolic one is guarded.
[[nodiscard]] std::optional<Value> make_list(Arguments items, Type::Base base);

}  // namespace detail

[[nodiscard]] std::string to_string(const Type& type);
[[nodiscard]] std::string to_string(const Parameter& parameter);
[[nodiscard]] std::string to_string(const Schema& schema);

}  // namespace strata

template <>
struct fmt::formatter<strata::Type> : strata::detail::TextFormatter<strata::Type> {};
template <>
struct fmt::formatter<strata::Parameter> : strata::detail::TextFormatter<strata::Parameter> {};
template <>
struct fmt::formatter<strata::Schema> : strata::detail::TextFormatter<strata::Schema> {};

#pragma GCC visibility pop
