#include <strata/core/detail/host_watch.h>

#include <algorithm>

#include "env.h"

// Guards and assertions, and what is learnt from them.
namespace strata::symbolic {
namespace {

using Form = Node::Form;

bool share_a_symbol(const Node& a, const Node& b) {
  return std::ranges::find_first_of(a.symbols, b.symbols) != a.symbols.end();
}

}  // namespace

std::optional<int64_t> Env::known(Word word) {
  word = current(word);
  if (!is_symbolic_word(word)) {
    return word;
  }
  if (node(word).kind != Scalar::Kind::integer) {
    return std::nullopt;
  }
  const SymRange bounds = range(word);
  return bounds.min == bounds.max ? std::optional(bounds.min) : std::nullopt;
}

std::optional<int64_t> Env::try_guard(Word word) {
  if (const std::optional<int64_t> value = known(word)) {
    return value;
  }
  word = current(word);
  const Node& tested = node(word);
  if (!tested.example) {
    // One backed part may decide the whole.
    if (tested.is(SymOp::logical_and) || tested.is(SymOp::logical_or)) {
      const int64_t decisive = tested.is(SymOp::logical_or) ? 1 : 0;
      for (const Word part : tested.operands) {
        if (node(part).example == decisive) {
          return try_guard(part);
        }
      }
    }
    return std::nullopt;
  }
  const int64_t value = *tested.example;
  if (tested.kind == Scalar::Kind::floating) {  // A formula, which its operands fix.
    std::ranges::for_each(tested.operands, [&](Word operand) { guard(operand); });
    return value;
  }
  Word holds = word;
  if (tested.kind == Scalar::Kind::integer) {
    holds = apply(SymOp::equal, word, value);
  } else if (value == 0) {
    holds = negate(word);
  }
  if (is_symbolic_word(holds)) {
    guards_.push_back(SymBool::from_word(holds));
    assume(holds);
  }
  return value;
}

int64_t Env::guard(Word word) {
  if (const std::optional<int64_t> value = try_guard(word)) {
    return *value;
  }
  if (detail::HostWatch* const watch = detail::HostWatch::current()) {
    watch->hear_failed_read();
  }
  word = current(word);
  std::string origins;
  for (const Word symbol : node(word).symbols) {
    if (const Node& source = node(symbol); !source.example) {
      origins += fmt::format("{}{} comes from {}", origins.empty() ? "" : ", ", source.name,
                             source.origin);
    }
  }
  switch (node(word).kind) {
    case Scalar::Kind::boolean:
      throw DataDependentError(
          "whether {0} depends on data ({1}). If you know the answer, state it first with "
          "check({0}) or check({2})",
          text(word), origins, text(negate(word)));
    case Scalar::Kind::integer:
      throw DataDependentError(
          "the value of {0} depends on data ({1}). Keep it a SymInt, or if you know it to be n, "
          "state that first with check({0} == n)",
          text(word), origins);
    case Scalar::Kind::floating:
    case Scalar::Kind::complex: break;
  }
  throw DataDependentError(
      "the value of {} depends on data ({}). Keep it a Scalar or a SymFloat, and pass that to "
      "operators",
      text(word), origins);
}

bool Env::expect(Word condition, std::string_view message) {
  if (const std::optional<int64_t> value = try_guard(condition)) {
    return *value != 0;
  }
  condition = current(condition);
  assertions_.push_back({SymBool::from_word(condition), std::string(message)});
  assume(condition);
  return true;
}

void Env::assume(Word condition) {
  learn(condition);
  // Earlier facts may now read differently: after s1 == s0, one about s1 is one about s0. Each
  // round may lead to another, and stopping early only costs a guard.
  constexpr int most_rounds = 4;
  uint64_t before = 0;
  for (int round = 0; round < most_rounds && before != epoch_; ++round) {
    before = epoch_;
    // NOLINTNEXTLINE(modernize-loop-convert): the list may grow.
    for (size_t i = 0, count = facts_.size(); i < count; ++i) {
      const Node& fact = node(facts_[i]);
      if (round == 0 && !share_a_symbol(fact, node(condition))) {
        continue;
      }
      if (const Word now = rebuild(facts_[i]); is_symbolic_word(now)) {
        learn(now);
      } else if (fact.form == Form::negation && node(fact.operands[0]).is(SymOp::equal)) {
        learn_not_zero(node(fact.operands[0]).polynomial);
      }
    }
  }
}

void Env::learn(Word condition) {
  condition = current(condition);
  if (!is_symbolic_word(condition)) {
    return;
  }
  const Word opposite = negate(condition);
  Node& fact = node(condition);
  if (fact.is(SymOp::logical_and)) {
    std::ranges::for_each(fact.operands, [&](Word part) { learn(part); });
    return;
  }
  fact.settled = 1;
  if (is_symbolic_word(opposite)) {
    node(opposite).settled = 0;
  }
  const size_t place = facts_.size();
  if (fact.form != Form::symbol && fact.form != Form::formula) {
    facts_.push_back(condition);
  }
  if (fact.is(SymOp::less)) {
    narrow(fact.polynomial, {});
  }
  start_epoch();
  if (fact.is(SymOp::equal)) {
    if (replace_symbol(fact.polynomial)) {
      // It can never read differently, and `assume` would go over it with each later fact.
      facts_.erase(facts_.begin() + static_cast<ptrdiff_t>(place));
    } else {
      learn_zero(fact.polynomial);
    }
  } else if (fact.form == Form::negation && node(fact.operands[0]).is(SymOp::equal)) {
    learn_not_zero(node(fact.operands[0]).polynomial);
  }
}

void Env::learn_zero(const Polynomial& value) {
  narrow(value, {0, 0});
  start_epoch();
  // What a view with an inferred size relies on: a % b == 0 means a // b * b == a.
  if (const std::optional<Atom> alone = value.as_atom(); alone && node(*alone).is(SymOp::modulo)) {
    const SymInt a = SymInt::from_word(node(*alone).operands[0]);
    const SymInt b = SymInt::from_word(node(*alone).operands[1]);
    learn((a / b * b == a).word());
  }
}

/// A value that is not zero, and cannot lie on one side of zero, lies on the other.
void Env::learn_not_zero(const Polynomial& value) {
  const SymInt rebuilt = SymInt::from_word(compute(value, [&](Atom x) { return current(x); }));
  if (is_known(rebuilt >= 0)) {
    learn((rebuilt > 0).word());
  } else if (is_known(rebuilt <= 0)) {
    learn((rebuilt < 0).word());
  }
}

/// Solves `zero == 0` for a symbol, if it can, and has that symbol give way to the solution.
bool Env::replace_symbol(const Polynomial& zero) {
  // An unbacked symbol must go before any backed one, or a later guard would have no example. Of
  // those only the newest may, since a program has no value for it while it has one for the others.
  const Words symbols = node(intern(zero)).symbols;
  Words candidates(std::make_reverse_iterator(symbols.end()),
                   std::make_reverse_iterator(symbols.begin()));
  const auto* const unbacked =
      std::ranges::find_if(candidates, [&](Word symbol) { return !node(symbol).example; });
  if (unbacked != candidates.end()) {
    candidates = {*unbacked};
  }
  // NOLINTNEXTLINE(readability-use-anyofallof): the last pass acts on its symbol.
  for (const Word symbol : candidates) {
    const auto [slope, rest] = zero.divide_by_atom(symbol);
    if (slope != 1 && slope != -1) {
      continue;
    }
    const SymInt solution = SymInt::from_word(intern(0 - slope * rest));
    if (solution.is_symbolic() &&
        std::ranges::binary_search(node(solution.word()).symbols, symbol)) {
      continue;
    }
    const SymRange bounds = range(symbol);
    node(symbol).settled = solution.word();
    start_epoch();
    learn((solution >= bounds.min).word());
    learn((solution <= bounds.max).word());
    return true;
  }
  return false;
}

void Env::start_epoch() {
  ++epoch_;
  memo_.clear();
}

}  // namespace strata::symbolic
