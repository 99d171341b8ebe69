#include <fmt/ranges.h>
#include <strata/core/detail/formula.h>
#include <strata/core/detail/nested_env.h>

#include <algorithm>

#include "env.h"
#include "python_numbers.h"

namespace strata::detail {

namespace python = symbolic::python;

struct Formula::Parts {
  /// Null for a number.
  const python::Function* function = nullptr;
  Scalar number = {};
  std::vector<Formula> operands = {};
  Scalar::Kind kind = Scalar::Kind::integer;
  int64_t size = 1;
  int64_t depth = 0;
};

class FormulaEvaluator {
 public:
  /// Expects all numbers to be plain.
  static python::Number evaluate(const Formula& formula) {
    const auto& [function, number, operands, kind, size, depth] = *formula.parts_;
    if (function == nullptr) {
      return number.is_floating() ? python::Number(number.to<double>())
                                  : python::Number(python::Integer{number.word()});
    }
    python::Number result = evaluate(operands[0]);
    if (function->name == "if") {
      return evaluate(operands[python::is_true(result) ? 1 : 2]);
    }
    if (operands.size() == 1) {
      return function->apply(result, result);
    }
    for (const Formula& operand : std::span(operands).subspan(1)) {
      if (function->apply != nullptr) {
        result = function->apply(result, evaluate(operand));
      } else if (python::is_true(result) == (function->name == "and")) {
        result = evaluate(operand);
      }
    }
    return result;
  }
};

namespace {

Scalar::Kind result_kind(const python::Function& function, std::span<const Formula> operands) {
  using enum python::Function::Gives;
  const Scalar::Kind widest_kind =
      std::ranges::max(operands.subspan(function.name == "if" ? 1 : 0), {}, &Formula::kind).kind();
  if (function.name == "pow") {
    const Formula& exponent = operands[1];
    if (exponent.function().empty() && !exponent.number().is_symbolic() &&
        exponent.number().to<double>() < 0) {
      return Scalar::Kind::floating;
    }
  }
  switch (function.gives) {
    case boolean: return Scalar::Kind::boolean;
    case integer: return Scalar::Kind::integer;
    case floating: return Scalar::Kind::floating;
    case widest: return widest_kind;
    case arithmetic: break;
  }
  return std::max(widest_kind, Scalar::Kind::integer);
}

void add_symbolic_numbers(const Formula& formula, symbolic::Words& words) {
  if (formula.number().is_symbolic()) {
    words.push_back(formula.number().word());
  }
  for (const Formula& operand : formula.operands()) {
    add_symbolic_numbers(operand, words);
  }
}

}  // namespace

Formula::Formula(Parts parts) {
  for (const Formula& operand : parts.operands) {
    // Operands may be shared, so the count can double at each level.
    parts.size = std::min<int64_t>(parts.size + operand.size(), INT32_MAX);
    parts.depth = std::max(parts.depth, operand.depth() + 1);
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

Formula::Formula(const Scalar& number)
    : Formula(is_formula(number) ? *symbolic::Env::of(number.word()).node(number.word()).formula
                                 : Formula(Parts{.number = number, .kind = number.kind()})) {}

std::optional<Formula> Formula::call(std::string_view function, std::vector<Formula> operands) {
  const python::Function* const found = python::find_function(function, operands.size());
  if (found == nullptr) {
    return std::nullopt;
  }
  const Scalar::Kind kind = result_kind(*found, operands);
  return Formula(Parts{.function = found, .operands = std::move(operands), .kind = kind});
}

Formula Formula::of(std::string_view function, std::vector<Formula> operands) {
  std::optional<Formula> formula = call(function, std::move(operands));
  if (!formula) {
    throw ValueError("size arithmetic has no '{}' for these operands", function);
  }
  return std::move(*formula);
}

std::string_view Formula::function() const {
  return parts_->function != nullptr ? parts_->function->name : std::string_view();
}

const Scalar& Formula::number() const { return parts_->number; }

std::span<const Formula> Formula::operands() const { return parts_->operands; }

Scalar::Kind Formula::kind() const { return parts_->kind; }

int64_t Formula::size() const { return parts_->size; }

int64_t Formula::depth() const { return parts_->depth; }

Formula Formula::with_numbers(const std::function<Scalar(const Scalar&)>& f) const {
  if (function().empty()) {
    return number().is_symbolic() ? Formula(f(number())) : *this;
  }
  Parts parts{.function = parts_->function, .kind = kind()};
  for (const Formula& operand : operands()) {
    parts.operands.push_back(operand.with_numbers(f));
  }
  return Formula(std::move(parts));
}

Scalar Formula::value() const {
  if (function().empty()) {
    return number();
  }
  symbolic::Words words;
  add_symbolic_numbers(*this, words);
  if (words.empty()) {
    const python::Number result = FormulaEvaluator::evaluate(*this);
    if (kind() == Scalar::Kind::floating) {
      return python::to_float(result);
    }
    return kind() == Scalar::Kind::boolean ? Scalar(python::is_true(result))
                                           : Scalar(python::to_int64(result));
  }
  const Formula local =
      with_numbers([](const Scalar& number) { return simplify(NestedEnv::localize(number)); });
  words.clear();
  add_symbolic_numbers(local, words);
  return words.empty() ? local.value() : symbolic::Env::of(words[0]).add_formula(local, words);
}

std::string Formula::text(const std::function<std::string(const Scalar&)>& name_of) const {
  if (function().empty()) {
    return number().is_symbolic() ? name_of(number()) : to_string(number());
  }
  const std::string_view sign = parts_->function->sign;
  std::vector<std::string> texts;
  for (const Formula& operand : operands()) {
    const std::string& own = texts.emplace_back(operand.text(name_of));
    const bool is_loose = operand.function().empty() ? own.find_first_of(" -*") != std::string::npos
                                                     : !operand.parts_->function->sign.empty();
    if (is_loose && !sign.empty()) {
      texts.back() = fmt::format("({})", own);
    }
  }
  if (sign.empty()) {
    return fmt::format("{}({})", function(), fmt::join(texts, ", "));
  }
  if (function() == "if") {
    return fmt::format("{} if {} else {}", texts[1], texts[0], texts[2]);
  }
  return texts.size() == 1 ? fmt::format("{}{}", sign, texts[0])
                           : fmt::format("{}", fmt::join(texts, fmt::format(" {} ", sign)));
}

bool is_formula(const Scalar& number) {
  return number.is_symbolic() &&
         symbolic::Env::of(number.word()).node(number.word()).form == symbolic::Node::Form::formula;
}

}  // namespace strata::detail
