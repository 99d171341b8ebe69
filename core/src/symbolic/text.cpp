#include <fmt/ranges.h>

#include <algorithm>

#include "env.h"

// Writes expressions with Python's `//` and `%`, and conditions as one would pass them to `check`.
namespace strata::symbolic {
namespace {

/// How tightly a piece of text holds together.
enum class Binding : uint8_t { comparison, sum, product, atom };

struct Text {
  /// The text, in parentheses if it holds together less tightly than `needed`.
  [[nodiscard]] std::string within(Binding needed) const {
    return binding < needed ? '(' + text + ')' : text;
  }

  std::string text;
  Binding binding = Binding::atom;
};

class Printer {
 public:
  explicit Printer(const Env& env) : env_(env) {}

  [[nodiscard]] Text print(Word word) const {
    if (!is_symbolic_word(word)) {
      return {std::to_string(word)};
    }
    if (--parts_left_ < 0) {
      return {fmt::format("<{:x}>", static_cast<uint64_t>(word))};  // Texts also serve as keys.
    }
    const Node& node = env_.node(word);
    switch (node.form) {
      case Node::Form::symbol: return {node.name};
      case Node::Form::sum: return sum(node.polynomial);
      case Node::Form::operation: return operation(node);
      case Node::Form::formula: return formula(node.formula.value());
      case Node::Form::negation: break;
    }
    const Node& negated = env_.node(node.operands[0]);
    return negated.is(SymOp::equal) ? pair(negated, " != ")
                                    : Text{'!' + print(node.operands[0]).within(Binding::atom)};
  }

 private:
  [[nodiscard]] Text formula(const detail::Formula& whole) const {
    const std::string text =
        whole.text([&](const Scalar& number) { return print(number.word()).text; });
    parts_left_ -= static_cast<int>(std::min<int64_t>(whole.size(), most_parts));
    if (text.starts_with(fmt::format("{}(", whole.function()))) {
      return {text};
    }
    // A sum puts no parentheses round its terms.
    return whole.kind() == Scalar::Kind::integer ? Text{'(' + text + ')'}
                                                 : Text{text, Binding::comparison};
  }

  /// The term without its sign.
  [[nodiscard]] Text magnitude(const Term& term) const {
    std::string text = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    if (term.factors.empty()) {
      return {text};
    }
    if (text == "1" && term.factors.size() == 1) {
      return print(term.factors[0]);
    }
    text = text == "1" ? "" : text;
    for (const Atom factor : term.factors) {
      text += (text.empty() ? "" : "*") + print(factor).within(Binding::atom);
    }
    return {text, Binding::product};
  }

  [[nodiscard]] Text sum(const Polynomial& value) const {
    std::string added;
    std::string subtracted;
    for (const Term& term : value.terms()) {
      if (term.coefficient > 0) {
        added += (added.empty() ? "" : " + ") + magnitude(term).text;
      }
    }
    for (const Term& term : value.terms()) {
      if (term.coefficient >= 0) {
        continue;
      }
      if (!added.empty() || !subtracted.empty()) {
        subtracted += " - " + magnitude(term).text;
      } else {
        // A leading minus would bind to the dividend of a lone quotient.
        const bool alone = term.coefficient == -1 && term.factors.size() == 1;
        subtracted = '-' + magnitude(term).within(alone ? Binding::atom : Binding::product);
      }
    }
    return {value == 0 ? "0" : added + subtracted,
            value.terms().size() > 1 ? Binding::sum : Binding::product};
  }

  [[nodiscard]] Text pair(const Node& node, std::string_view separator) const {
    return {fmt::format("{}{}{}", print(node.operands[0]).text, separator,
                        print(node.operands[1]).text),
            Binding::comparison};
  }

  /// Sorted, so that the text does not depend on the order in which a compiler evaluates operands.
  [[nodiscard]] Text junction(const Node& node, std::string_view separator) const {
    std::vector<std::string> parts;
    for (const Word operand : node.operands) {
      parts.push_back(print(operand).within(Binding::atom));
    }
    std::ranges::sort(parts);
    return {fmt::format("{}", fmt::join(parts, separator)), Binding::comparison};
  }

  [[nodiscard]] Text division(const Node& node, std::string_view sign) const {
    return {fmt::format("{} {} {}", print(node.operands[0]).within(Binding::product), sign,
                        print(node.operands[1]).within(Binding::atom)),
            Binding::product};
  }

  [[nodiscard]] std::string inequality(const Node& node) const {
    const auto [greater, lesser] = node.polynomial.sides();
    const int64_t constant = node.polynomial.constant();
    if (lesser == 0) {
      return fmt::format("{} >= {}", sum(greater).text, sum(0 - Polynomial(constant)).text);
    }
    if (constant == -1 && greater != 0) {
      return fmt::format("{} < {}", sum(lesser).text, sum(greater).text);
    }
    return fmt::format("{} <= {}", sum(lesser).text, sum(greater + constant).text);
  }

  [[nodiscard]] Text operation(const Node& node) const {
    switch (node.op) {
      case SymOp::floor_divide: return division(node, "//");
      case SymOp::modulo: return division(node, "%");
      case SymOp::min: return {fmt::format("min({})", pair(node, ", ").text)};
      case SymOp::max: return {fmt::format("max({})", pair(node, ", ").text)};
      case SymOp::equal: return pair(node, " == ");
      case SymOp::less: return {inequality(node), Binding::comparison};
      case SymOp::logical_and: return junction(node, " & ");
      default: return junction(node, " | ");
    }
  }

  const Env& env_;
  /// An expression shares its parts and its text cannot, so that may be exponentially longer.
  static constexpr int most_parts = 4096;
  mutable int parts_left_ = most_parts;
};

}  // namespace

std::string Env::text(Word word) const { return Printer(*this).print(word).text; }

}  // namespace strata::symbolic
