#include "expression.h"

#include <strata/io/detail/limits.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <vector>

#include "arithmetic.h"

namespace strata::pt2 {
namespace {

using Result = std::optional<Scalar>;

constexpr std::string_view symbol_start = "Symbol('";

struct Infix {
  std::string_view sign;
  std::string_view function;
  /// The higher, the tighter it binds.
  int level;
};

constexpr int not_level = 3;
constexpr int minus_level = 8;

/// A sign stands before those that it begins with.
constexpr std::array<Infix, 16> infixes{{
    {"or ", "or_", 1},
    {"and ", "and_", 2},
    {"<<", "lshift", 5},
    {">>", "rshift", 5},
    {"==", "eq", 4},
    {"!=", "ne", 4},
    {"<=", "le", 4},
    {">=", "ge", 4},
    {"<", "lt", 4},
    {">", "gt", 4},
    {"+", "add", 6},
    {"-", "sub", 6},
    {"**", "pow", 9},
    {"*", "mul", 7},
    {"//", "floordiv", 7},
    {"%", "mod", 7},
}};

class Parser {
 public:
  Parser(std::string_view text, const Lookup& lookup) : rest_(text), lookup_(lookup) {}

  Result whole() {
    const Result value = expression(0, 0);
    return rest_.empty() ? value : std::nullopt;
  }

 private:
  bool sees(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.starts_with(token);
  }

  bool takes(std::string_view token) { return sees(token) && !take(token.size()).empty(); }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Up to the first sign that binds no tighter than `level`.
  Result expression(int level, int depth) {
    Result left = depth < detail::limits::expression_nesting ? operand(depth + 1) : std::nullopt;
    while (left) {
      const auto* const infix =
          std::ranges::find_if(infixes, [&](const Infix& each) { return sees(each.sign); });
      if (infix == infixes.end() || infix->level <= level) {
        break;
      }
      take(infix->sign.size());
      const Result right = expression(infix->level - (infix->sign == "**" ? 1 : 0), depth + 1);
      left = right ? fold(infix->function, std::array{*left, *right}) : std::nullopt;
    }
    return left;
  }

  Result operand(int depth) {
    const auto prefixed = [&](std::string_view function, int level) {
      const Result value = expression(level, depth);
      return value ? fold(function, std::array{*value}) : std::nullopt;
    };
    if (takes("-")) {
      return prefixed("neg", minus_level);
    }
    if (takes("not ")) {
      return prefixed("not_", not_level);
    }
    if (takes("(")) {
      const Result value = expression(0, depth);
      return takes(")") ? value : std::nullopt;
    }
    if (takes(symbol_start)) {
      const std::string_view name = take(rest_.find('\''));
      take(rest_.find(')'));
      return takes(")") ? lookup_(name) : std::nullopt;
    }
    int64_t number = 0;
    if (const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
        error == std::errc()) {
      take(end - rest_.begin());
      return number;
    }
    const std::string_view name = take(name_length());
    return takes("(") ? call(name, depth) : lookup_(name);
  }

  /// A name runs on through attributes, subscripts and calls without arguments.
  [[nodiscard]] size_t name_length() const {
    size_t end = 0;
    while (end < rest_.size()) {
      const char c = rest_[end];
      if (c == '[' || rest_.substr(end).starts_with("()")) {
        end = std::min(rest_.find(c == '[' ? ']' : ')', end), rest_.size());
      } else if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '_' && c != '.') {
        break;
      }
      ++end;
    }
    return end;
  }

  Result call(std::string_view function, int depth) {
    std::vector<Scalar> args;
    while (args.empty() || takes(",")) {
      const Result argument = expression(0, depth);
      if (!argument) {
        return std::nullopt;
      }
      args.push_back(*argument);
    }
    return takes(")") ? fold(function.substr(function.rfind('.') + 1), args) : std::nullopt;
  }

  std::string_view rest_;
  const Lookup& lookup_;
};

}  // namespace

std::optional<Scalar> parse_expression(std::string_view text, const Lookup& lookup) {
  return Parser(text, lookup).whole();
}

std::string_view expression_name(std::string_view text) {
  if (!text.starts_with(symbol_start)) {
    return text;
  }
  text.remove_prefix(symbol_start.size());
  return text.substr(0, text.find('\''));
}

}  // namespace strata::pt2
