#include <strata/core/shape_env.h>
#include <strata/core/sym_float.h>

#include <algorithm>
#include <cmath>

#include "env.h"

// Nothing here changes the environment whose expressions it evaluates, so threads may share that.
namespace strata {

using symbolic::Node;

namespace {

bool expect_same(const Scalar& a, const Scalar& b) {
  if (a.is_integer() && (a.is_symbolic() || b.is_symbolic())) {
    return expect(a.to_sym_int() == b.to_sym_int());
  }
  if (a.is_bool()) {
    const SymBool x = a.to_sym_bool();
    const SymBool y = b.to_sym_bool();
    return expect((x & y) | ((!x) & (!y)));
  }
  if (a.is_symbolic() == b.is_symbolic() && a.word() == b.word()) {
    return true;
  }
  if (a.is_integer()) {
    return false;
  }
  if (a.is_symbolic() || b.is_symbolic()) {
    const SymFloat x = a;
    const SymFloat y = b;
    return expect((x == y) | (SymFloat::apply("isnan", x).to_sym_bool() &
                              SymFloat::apply("isnan", y).to_sym_bool()));
  }
  const auto x = a.to<double>();
  const auto y = b.to<double>();
  return x == y || (std::isnan(x) && std::isnan(y));
}

std::string_view kind_text(const Scalar& value) {
  if (value.is_floating()) {
    return "a float";
  }
  return value.is_bool() ? "a bool" : "an integer";
}

}  // namespace

Bindings::Bindings(ShapeEnv env) : env_(std::move(env)), values_(env_.env_->slot_count()) {}

std::optional<Scalar>& Bindings::slot_of(int64_t atom) {
  const uint32_t slot = env_.env_->node(atom).slot;
  if (slot >= values_.size()) [[unlikely]] {
    values_.resize(env_.env_->slot_count());
  }
  return values_[slot];
}

int64_t Bindings::value_of(int64_t word) {
  if (!detail::is_symbolic_word(word)) {
    return word;
  }
  const Node& node = env_.env_->node(word);
  const auto work_out = [&] {
    if (node.formula) {
      const Scalar value = evaluate(env_.env_->to_scalar(word));
      return value.is_bool() ? value.word() : value.to_sym_int().word();
    }
    return compute(node, [&](int64_t part) { return value_of(part); });
  };
  if (node.form == Node::Form::symbol) {
    const Scalar value = evaluate(env_.env_->to_scalar(word));
    return value.is_bool() ? value.word() : value.to_sym_int().word();
  }
  if (node.form == Node::Form::sum || node.kind != Scalar::Kind::integer) {
    return work_out();
  }
  if (const std::optional<Scalar> kept = slot_of(word)) {
    return kept->word();
  }
  const int64_t value = work_out();
  slot_of(word) = SymInt::from_word(value);
  return value;
}

Scalar Bindings::evaluate(const Scalar& expression) {
  if (!expression.is_symbolic()) {
    return expression;
  }
  const int64_t word = expression.word();
  env_.env_->require_own(word);
  // As numbers, since the bits of a float may look like the name of an expression.
  if (const std::optional<detail::Formula>& formula = env_.env_->node(word).formula) {
    return formula->with_numbers([&](const Scalar& number) { return evaluate(number); }).value();
  }
  if (env_.env_->node(word).form != Node::Form::symbol) {
    return symbolic::scalar_of(expression.kind(), value_of(word));
  }
  const std::optional<Scalar>& value = slot_of(word);
  if (!value) [[unlikely]] {
    throw ValueError("the symbol {} has no value; bind it first", expression);
  }
  return *value;
}

std::optional<std::string> Bindings::bind(const Scalar& target, const Scalar& value) {
  if (target.kind() != value.kind()) {
    return fmt::format("expected {}, but got {}, {}", kind_text(target), kind_text(value), value);
  }
  if (target.is_symbolic()) {
    env_.env_->require_own(target.word());
    for (const int64_t symbol : env_.env_->node(target.word()).symbols) {
      if (slot_of(symbol)) {
        continue;
      }
      if (symbol == target.word()) {
        slot_of(symbol) = value;
        return std::nullopt;
      }
      return solve(target.word(), symbol, value.to_sym_int());
    }
  }
  if (expect_same(evaluate(target), value)) {
    return std::nullopt;
  }
  return fmt::format("expected {}, but got {}{}", target, value, values_text(target));
}

std::optional<std::string> Bindings::solve(int64_t target, int64_t symbol, SymInt value) {
  const symbolic::Env& env = *env_.env_;
  const auto [slope, rest] = env.node(target).polynomial.divide_by_atom(symbol);
  if (env.node(target).kind != Scalar::Kind::integer || !slope.is_constant() || slope == 0) {
    throw ValueError("{} cannot be solved for {}; bind that first", env.text(target),
                     env.text(symbol));
  }
  const SymInt multiple =
      value - SymInt::from_word(compute(rest, [&](int64_t part) { return value_of(part); }));
  if (!expect(multiple % slope.constant() == 0)) {
    return fmt::format("expected {}, but got {}, which no integer {} gives", env.text(target),
                       value, env.text(symbol));
  }
  slot_of(symbol) = multiple / slope.constant();
  return std::nullopt;
}

std::optional<std::string> Bindings::check_guards() {
  // By position, as the lists grow if the values are symbols of this same environment.
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (size_t i = 0, count = env_.symbols().size(); i < count; ++i) {
    const Scalar symbol = env_.symbols()[i];
    const SymRange range = env_.env_->node(symbol.word()).declared;
    if (range == SymRange::all() || !slot_of(symbol.word())) {
      continue;
    }
    const SymInt value = evaluate(symbol).to_sym_int();
    if (!expect(value >= range.min) || !expect(value <= range.max)) {
      return fmt::format("{} is {}, which lies outside its range {}", symbol, value, range);
    }
  }
  // NOLINTNEXTLINE(modernize-loop-convert): as above.
  for (size_t i = 0, count = env_.guards().size(); i < count; ++i) {
    const SymBool guard = env_.guards()[i];
    SymBool holds = false;
    try {
      holds = SymBool::from_word(value_of(guard.word()));
    } catch (const Error& error) {
      return fmt::format("the guard {} cannot be evaluated{}: {}", guard, values_text(guard),
                         error.what());
    }
    if (!expect(holds)) {
      return fmt::format("the guard {} does not hold{}", guard, values_text(guard));
    }
  }
  return std::nullopt;
}

std::optional<std::string> Bindings::check(const Assertion& assertion) {
  if (symbolic::expect(evaluate(assertion.condition).to_sym_bool(), assertion.message)) {
    return std::nullopt;
  }
  return fmt::format("the assertion {} does not hold{}{}{}", assertion.condition,
                     values_text(assertion.condition), assertion.message.empty() ? "" : ": ",
                     assertion.message);
}

/// " (s0 = 3, s1 = 4)"
std::string Bindings::values_text(const Scalar& expression) {
  std::string text;
  for (const Scalar& symbol : symbols_of(expression)) {
    text += fmt::format("{}{} = {}", text.empty() ? " (" : ", ", symbol, evaluate(symbol));
  }
  return text.empty() ? text : text + ')';
}

}  // namespace strata
