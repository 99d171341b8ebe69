#include "expression.h"

#include <strata/io/detail/limits.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <limits>
#include <map>
#include <numbers>
#include <vector>

#include "arithmetic.h"

namespace strata::pt2 {
namespace {

using Parsed = std::optional<Formula>;

constexpr std::string_view symbol_start = "Symbol('";

struct Infix {
  std::string_view sign;
  std::string_view function;
  /// The higher, the tighter it binds.
  int level;
};

constexpr int if_level = 1;
constexpr int not_level = 4;
constexpr int comparison_level = 5;
constexpr int prefix_level = 12;

/// A sign stands before those that it begins with.
constexpr auto infixes = std::to_array<Infix>({
    {"if ", "if", if_level},
    {"or ", "or", 2},
    {"and ", "and", 3},
    {"<<", "lshift", 9},
    {">>", "rshift", 9},
    {"==", "eq", comparison_level},
    {"!=", "ne", comparison_level},
    {"<=", "le", comparison_level},
    {">=", "ge", comparison_level},
    {"<", "lt", comparison_level},
    {">", "gt", comparison_level},
    {"|", "or_", 6},
    {"^", "xor", 7},
    {"&", "and_", 8},
    {"+", "add", 10},
    {"-", "sub", 10},
    {"**", "pow", 13},
    {"*", "mul", 11},
    {"//", "floordiv", 11},
    {"/", "truediv", 11},
    {"%", "mod", 11},
});

constexpr auto prefixes = std::to_array<Infix>({
    {"not ", "not_", not_level},
    {"-", "neg", prefix_level},
    {"+", "pos", prefix_level},
    {"~", "invert", prefix_level},
});

std::string_view without_module(std::string_view name) {
  for (const std::string_view module : {"math.", "torch."}) {
    name.remove_prefix(name.starts_with(module) ? module.size() : 0);
  }
  return name;
}

std::optional<Scalar> constant_named(std::string_view name) {
  static const std::map<std::string_view, Scalar> constants{
      {"True", true},
      {"False", false},
      {"inf", std::numeric_limits<double>::infinity()},
      {"nan", std::numeric_limits<double>::quiet_NaN()},
      {"pi", std::numbers::pi},
      {"e", std::numbers::e}};
  const auto found = constants.find(without_module(name));
  return found != constants.end() ? std::optional(found->second) : std::nullopt;
}

class Parser {
 public:
  Parser(std::string_view text, const Lookup& lookup) : rest_(text), lookup_(lookup) {}

  Parsed whole() {
    const Parsed value = expression(0, 0);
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

  /// Null if no sign comes next.
  const Infix* next_of(std::span<const Infix> signs) {
    const auto found =
        std::ranges::find_if(signs, [&](const Infix& each) { return sees(each.sign); });
    return found != signs.end() ? &*found : nullptr;
  }

  /// Adds an expression to `operands`, if one comes next.
  bool reads(std::vector<Formula>& operands, int level, int depth) {
    const Parsed value = expression(level, depth);
    if (value) {
      operands.push_back(*value);
    }
    return value.has_value();
  }

  /// Up to the first sign that binds no tighter than `level`.
  Parsed expression(int level, int depth) {
    const bool fits = depth < detail::limits::expression_nesting && --operands_left_ >= 0;
    Parsed left = fits ? operand(depth + 1) : std::nullopt;
    while (left) {
      const Infix* const infix = next_of(infixes);
      if (infix == nullptr || infix->level <= level) {
        break;
      }
      if (infix->level == comparison_level) {
        left = comparisons(*left, depth + 1);
      } else {
        left = infix->level == if_level ? choice(*left, depth + 1) : run(*infix, *left, depth + 1);
      }
    }
    return left;
  }

  /// A run of one sign is one call, so that a long sum is not a deep one.
  Parsed run(const Infix& infix, const Formula& first, int depth) {
    const int level = infix.function == "pow" ? prefix_level : infix.level;
    std::vector<Formula> operands{first};
    while (next_of(infixes) == &infix) {
      if (!takes(infix.sign) || !reads(operands, level, depth)) {
        return std::nullopt;
      }
    }
    return formula_for(infix.function, std::move(operands));
  }

  /// `a < b < c` is `a < b and b < c`.
  Parsed comparisons(const Formula& first, int depth) {
    std::vector<Formula> sides{first};
    std::vector<Formula> tests;
    for (const Infix* infix = next_of(infixes);
         infix != nullptr && infix->level == comparison_level; infix = next_of(infixes)) {
      const Parsed test = takes(infix->sign) && reads(sides, comparison_level, depth)
                              ? formula_for(infix->function, {sides.end() - 2, sides.end()})
                              : std::nullopt;
      if (!test) {
        return std::nullopt;
      }
      tests.push_back(*test);
    }
    return tests.size() == 1 ? tests[0] : formula_for("and", std::move(tests));
  }

  Parsed choice(const Formula& if_true, int depth) {
    std::vector<Formula> rest;
    return takes("if ") && reads(rest, if_level, depth) && takes("else ") && reads(rest, 0, depth)
               ? formula_for("if", {rest[0], if_true, rest[1]})
               : std::nullopt;
  }

  Parsed operand(int depth) {
    if (const Infix* const prefix = next_of(prefixes)) {
      take(prefix->sign.size());
      const Parsed value = expression(prefix->level, depth);
      const Parsed result = value ? formula_for(prefix->function, {*value}) : std::nullopt;
      // Python's kind for a power depends on the sign of its exponent, so that must show.
      const bool is_literal = result && value->function().empty() && !value->number().is_symbolic();
      return is_literal ? result->value() : result;
    }
    if (takes("(")) {
      const Parsed value = expression(0, depth);
      return takes(")") ? value : std::nullopt;
    }
    if (takes(symbol_start)) {
      const std::string_view name = take(rest_.find('\''));
      take(rest_.find(')'));
      return takes(")") ? lookup_(name) : std::nullopt;
    }
    if (rest_.substr(0, 1).find_first_of(digits) == 0) {
      return literal();
    }
    const std::string_view name = take(name_length());
    if (takes("(")) {
      return call(name, depth);
    }
    const std::optional<Scalar> constant = constant_named(name);
    return constant ? constant : lookup_(name);
  }

  Parsed literal() {
    const size_t length = std::min(rest_.find_first_not_of(digits), rest_.size());
    if (rest_.substr(length, 1).find_first_of(".eE") == 0) {
      double number = 0;
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
      take(end - rest_.begin());
      return error == std::errc() ? Parsed(Scalar(number)) : std::nullopt;
    }
    return integer(take(length));
  }

  /// One beyond int64 is a sum of its parts.
  static Parsed integer(std::string_view text) {
    constexpr size_t part = 18;
    int64_t number = 0;
    if (std::from_chars(text.begin(), text.end(), number).ec == std::errc()) {
      return Scalar(number);
    }
    if (text.size() > 3 * part) {
      return std::nullopt;
    }
    const Formula high = integer(text.substr(0, text.size() - part)).value();
    return Formula::of("add", {Formula::of("mul", {high, Scalar(1'000'000'000'000'000'000)}),
                               integer(text.substr(text.size() - part)).value()});
  }

  /// A name runs on through attributes, subscripts and calls without arguments.
  [[nodiscard]] size_t name_length() const {
    size_t end = 0;
    while (end < rest_.size()) {
      const auto c = static_cast<unsigned char>(rest_[end]);
      if (c == '[') {
        end += subscript_length(rest_.substr(end));
      } else if (rest_.substr(end).starts_with("()")) {
        end += 2;
      } else if (std::isalnum(c) != 0 || c == '_' || c == '.' || c > 127) {
        ++end;
      } else {
        break;
      }
    }
    return end;
  }

  Parsed call(std::string_view function, int depth) {
    std::vector<Formula> args;
    while (args.empty() || takes(",")) {
      if (!reads(args, 0, depth)) {
        return std::nullopt;
      }
    }
    return takes(")") ? formula_for(without_module(function), std::move(args)) : std::nullopt;
  }

  static constexpr std::string_view digits = "0123456789";

  std::string_view rest_;
  const Lookup& lookup_;
  /// Ends a long list before it is built. Parentheses count here, and not in the formula.
  int64_t operands_left_ = 2 * detail::limits::formula_parts;
};

}  // namespace

std::optional<Formula> parse_formula(std::string_view text, const Lookup& lookup) {
  try {
    return Parser(text, lookup).whole();
  } catch (const ValueError&) {  // An operand is of the wrong kind.
    return std::nullopt;
  }
}

std::optional<Scalar> parse_expression(std::string_view text, const Lookup& lookup) {
  const Parsed formula = parse_formula(text, lookup);
  return formula ? fold(*formula) : std::nullopt;
}

size_t subscript_length(std::string_view text) {
  char quote = 0;
  for (size_t i = 1; i < text.size(); ++i) {
    if (quote != 0) {
      quote = text[i] == quote ? '\0' : quote;
      i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '\'' || text[i] == '"') {
      quote = text[i];
    } else if (text[i] == ']') {
      return i + 1;
    }
  }
  return text.size();
}

std::string_view expression_name(std::string_view text) {
  if (!text.starts_with(symbol_start)) {
    return text;
  }
  text.remove_prefix(symbol_start.size());
  return text.substr(0, text.find('\''));
}

}  // namespace strata::pt2
