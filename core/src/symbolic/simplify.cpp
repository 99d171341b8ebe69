#include <algorithm>

#include "env.h"

// Builds each expression in its canonical form.
namespace strata::symbolic {
namespace {

using Form = Node::Form;

/// Stands for negation among the operators in the memo.
constexpr int64_t negation_code = -1;

Node boolean(Form form, SymOp op, Words operands, Polynomial polynomial = {}) {
  return {.form = form,
          .op = op,
          .kind = Scalar::Kind::boolean,
          .operands = std::move(operands),
          .polynomial = std::move(polynomial)};
}

/// Whether `node` is the minimum or maximum of something and a constant.
bool is_clamp(const Node& node) {
  return (node.is(SymOp::min) || node.is(SymOp::max)) && !is_symbolic_word(node.operands[1]);
}

}  // namespace

Word Env::apply(SymOp op, Word a, Word b) {
  const Call call{static_cast<int64_t>(op), a, b};
  if (const auto found = memo_.find(call); found != memo_.end()) [[likely]] {
    return found->second;
  }
  require_own(a);
  require_own(b);
  const Word x = current(a);
  const Word y = current(b);
  const Word result = mark_current(build(op, x, y));
  memo_.emplace(call, result);
  return result;
}

Word Env::negate(Word condition) {
  const Call call{negation_code, condition, 0};
  if (const auto found = memo_.find(call); found != memo_.end()) [[likely]] {
    return found->second;
  }
  const Word result = mark_current(build_negation(current(condition)));
  memo_.emplace(call, result);
  return result;
}

Scalar Env::add_formula(const detail::Formula& formula, Words numbers) {
  std::ranges::for_each(numbers, [&](Word number) { require_own(number); });
  std::ranges::sort(numbers);
  const Word word = intern(Node{.form = Form::formula,
                                .kind = formula.kind(),
                                .operands = {numbers.begin(), std::ranges::unique(numbers).begin()},
                                .formula = formula});
  return scalar_of(formula.kind(), node(word).settled.value_or(word));
}

Word Env::current(Word word) {
  if (!is_symbolic_word(word)) {
    return word;
  }
  Node& old = node(word);
  if (old.current_epoch != epoch_) {
    old.current = old.settled ? current(*old.settled) : rebuild(word);
    old.current_epoch = epoch_;
  }
  return old.current;
}

Word Env::rebuild(Word word) {
  const Node& old = node(word);
  if (old.form != Form::symbol) {
    return compute(old, [&](Word part) { return current(part); });
  }
  const SymRange bounds = range(word);
  return bounds.min == bounds.max ? SymInt(bounds.min).word() : word;
}

// Besides saving work, this keeps the rebuilding of an unchanged node from starting over.
// NOLINTNEXTLINE(readability-make-member-function-const): it changes a node.
Word Env::mark_current(Word word) {
  if (is_symbolic_word(word)) {
    node(word).current = word;
    node(word).current_epoch = epoch_;
  }
  return word;
}

Word Env::build(SymOp op, Word a, Word b) {
  if (!is_symbolic_word(a) && !is_symbolic_word(b)) {
    return compute(op, a, b);
  }
  switch (op) {
    case SymOp::add: return intern(polynomial(a) + polynomial(b));
    case SymOp::subtract: return intern(polynomial(a) - polynomial(b));
    case SymOp::multiply: return intern(polynomial(a) * polynomial(b));
    case SymOp::floor_divide:
    case SymOp::modulo:
      if (b == 0) {
        throw ValueError("size arithmetic divides {} by zero", text(a));
      }
      return intern(divide(op, polynomial(a), polynomial(b)));
    case SymOp::min:
    case SymOp::max: return extremum(op, a, b);
    case SymOp::logical_and:
    case SymOp::logical_or: return junction(op, {a, b});
    case SymOp::equal:
    case SymOp::less: break;
  }
  // Ranges first: slices compare with the limits of int64, and the difference would overflow.
  const SymRange x = range(a);
  const SymRange y = range(b);
  if (x.max < y.min) {
    return op == SymOp::less ? 1 : 0;
  }
  if (op == SymOp::less) {
    return x.min >= y.max ? 0 : is_non_negative(polynomial(b) + (-1 - polynomial(a)));
  }
  return x.min > y.max ? 0 : is_zero(polynomial(a) - polynomial(b));
}

Word Env::atom(SymOp op, Word a, Word b) {
  const Word word = intern(Node{.form = Form::operation, .op = op, .operands = {a, b}});
  const SymRange bounds = range(word);
  return bounds.min == bounds.max ? SymInt(bounds.min).word() : word;
}

Word Env::condition(Node wanted) {
  const Word word = intern(std::move(wanted));
  return node(word).settled.value_or(word);
}

Polynomial Env::divide(SymOp op, const Polynomial& a, const Polynomial& b) {
  const bool wants_quotient = op == SymOp::floor_divide;
  if (const std::optional<Polynomial> exact = a.divide_exactly(b)) {
    return wants_quotient ? *exact : 0;
  }
  // Whole multiples of the divisor come out: (4*s + 5) // 2 is 2*s + 2 + 1 // 2.
  Polynomial whole;
  if (b.terms().size() == 1) {
    whole = a.without_constant().divide(b.terms()[0]).first +
            (b.is_constant() ? floor_quotient(a.constant(), b.constant()) : 0);
  }
  const Polynomial rest = a - whole * b;

  Term common = common_factor(rest.common_factor(), b.common_factor());
  common.coefficient *= b.terms()[0].coefficient < 0 ? -1 : 1;
  const Polynomial top = rest.divide(common).first;
  const Polynomial bottom = b.divide(common).first;
  Polynomial part;
  if (bottom == 1 || (proves_non_negative(top) && proves_non_negative(bottom - top - 1))) {
    part = wants_quotient == (bottom == 1) ? top : 0;
  } else {
    part = polynomial(atom(op, intern(top), intern(bottom)));
  }
  return wants_quotient ? whole + part : Polynomial(std::vector{common}) * part;
}

Word Env::extremum(SymOp op, Word a, Word b) {
  const auto at_most = [&](Word low, Word high) {
    return range(low).max <= range(high).min ||
           proves_non_negative(polynomial(high) - polynomial(low));
  };
  // Symbolic words are negative, so they are put first by hand.
  if (!is_symbolic_word(a) || (is_symbolic_word(b) && b < a)) {
    std::swap(a, b);
  }
  const bool is_min = op == SymOp::min;
  if (b != INT64_MIN && at_most(a, b)) {
    return is_min ? a : b;
  }
  if (at_most(b, a)) {
    return is_min ? b : a;
  }
  const std::optional<Word> merged = is_symbolic_word(b) ? std::nullopt : merge_clamps(op, a, b);
  return merged ? *merged : atom(op, a, b);
}

/// Clamps from the same side do not nest: max(max(x, 0) - 1, 0) is max(x - 1, 0). Expects `limit`
/// to be tighter than the inner one, or `a` would have been the result.
std::optional<Word> Env::merge_clamps(SymOp op, Word a, int64_t limit) {
  const Polynomial& outer = node(a).polynomial;
  const std::optional<Atom> alone = outer.only_atom();
  if (!alone || outer.terms()[0].coefficient != 1 || !node(*alone).is(op) ||
      !is_clamp(node(*alone))) {
    return std::nullopt;
  }
  return extremum(op, intern(polynomial(node(*alone).operands[0]) + outer.constant()), limit);
}

Word Env::is_zero(const Polynomial& value) {
  if (value.is_constant()) {
    return value.constant() == 0 ? 1 : 0;
  }
  const auto [scale, varying] = value.primitive();
  if (floor_remainder(value.constant(), scale) != 0) {
    return 0;
  }
  const Polynomial reduced = varying + floor_quotient(value.constant(), scale);
  if (proves_non_negative(reduced - 1) || proves_non_negative(-1 - reduced)) {
    return 0;
  }
  if (proves_non_negative(reduced) && proves_non_negative(0 - reduced)) {
    return 1;
  }
  if (const Term common = reduced.common_factor(); !common.factors.empty() && !reduced.as_atom()) {
    const Atom factor = common.factors[0];
    return junction(SymOp::logical_or,
                    {is_zero(polynomial(factor)), is_zero(reduced.divide_by_atom(factor).first)});
  }
  if (const std::optional<Atom> alone = reduced.only_atom(); alone && is_clamp(node(*alone))) {
    // max(x, 1) == 3 is x == 3, and max(x, 1) == 1 is x <= 1.
    const Node& clamp = node(*alone);
    const Polynomial inner = polynomial(clamp.operands[0]) + reduced.constant();
    if (0 - Polynomial(reduced.constant()) != clamp.operands[1]) {
      return is_zero(inner);
    }
    return is_non_negative(clamp.is(SymOp::min) ? inner : 0 - inner);
  }
  const auto [positive, negative] = reduced.sides();
  return condition(boolean(Form::operation, SymOp::equal,
                           {intern(positive), intern(negative - reduced.constant())}, reduced));
}

Word Env::is_non_negative(const Polynomial& value) {
  if (value.is_constant()) {
    return value.constant() >= 0 ? 1 : 0;
  }
  const auto [scale, varying] = value.primitive();
  const int64_t constant = floor_quotient(value.constant(), std::abs(scale));
  const Polynomial reduced = (scale < 0 ? 0 - varying : varying) + constant;
  if (proves_non_negative(reduced)) {
    return 1;
  }
  if (proves_non_negative(-1 - reduced)) {
    return 0;
  }
  if (const auto simpler = reduced.only_atom() ? unwrap_bound(reduced) : split_product(reduced)) {
    return *simpler;
  }
  const auto [positive, negative] = reduced.sides();
  const Words sides = positive == 0 ? Words{intern(negative), intern(Polynomial(constant) + 1)}
                                    : Words{intern(negative + (-1 - constant)), intern(positive)};
  return condition(boolean(Form::operation, SymOp::less, sides, reduced));
}

/// Takes out a factor `x` that is not negative, and so cancels a positive one:
///     x*y >= 0  is  (x <= 0) | (y >= 0)
///     x*y > 0   is  (x > 0) & (y > 0)
std::optional<Word> Env::split_product(const Polynomial& value) {
  const bool strict = value.constant() == -1;
  const Polynomial product = strict ? value.without_constant() : value;
  const Term common = product.common_factor();
  for (const Atom factor : common.factors) {
    if (range(factor).min >= 0) {
      const Polynomial x = polynomial(factor);
      const Polynomial y = product.divide_by_atom(factor).first;
      return strict ? junction(SymOp::logical_and, {is_non_negative(x - 1), is_non_negative(y - 1)})
                    : junction(SymOp::logical_or, {is_non_negative(0 - x), is_non_negative(y)});
    }
  }
  return std::nullopt;
}

/// Turns a bound on a clamp or a quotient, which its range leaves open, into one on its operand.
std::optional<Word> Env::unwrap_bound(const Polynomial& value) {
  const Node& outer = node(value.newest_atom());
  const int64_t sign = value.terms()[0].coefficient;
  if (is_clamp(outer)) {
    return is_non_negative(sign * polynomial(outer.operands[0]) + value.constant());
  }
  // Beyond these the new bound might overflow.
  const auto is_small = [](int64_t number) { return number > INT32_MIN && number < INT32_MAX; };
  if (outer.is(SymOp::floor_divide) && is_small(outer.operands[1]) && is_small(value.constant())) {
    const int64_t divisor = outer.operands[1];
    return is_non_negative(sign * polynomial(outer.operands[0]) +
                           ((value.constant() * divisor) + (sign < 0 ? divisor - 1 : 0)));
  }
  return std::nullopt;
}

Word Env::junction(SymOp op, const Words& parts) {
  const Word decisive = op == SymOp::logical_or ? 1 : 0;
  Words operands;
  for (const Word part : parts) {
    if (part == decisive) {
      return decisive;
    }
    if (is_symbolic_word(part)) {
      const Words nested = node(part).is(op) ? node(part).operands : Words{part};
      Words merged;
      std::ranges::set_union(operands, nested, std::back_inserter(merged));
      operands = std::move(merged);
    }
  }
  if (operands.size() <= 1) {
    return operands.empty() ? 1 - decisive : operands[0];
  }
  for (const Word operand : operands) {
    if (node(operand).form == Form::negation &&
        std::ranges::binary_search(operands, node(operand).operands[0])) {
      return decisive;
    }
  }
  return condition(boolean(Form::operation, op, std::move(operands)));
}

Word Env::build_negation(Word condition) {
  if (!is_symbolic_word(condition)) {
    return 1 - condition;
  }
  const Node& negated = node(condition);
  if (negated.form == Form::negation) {
    return negated.operands[0];
  }
  if (negated.is(SymOp::less)) {
    return is_non_negative(-1 - negated.polynomial);
  }
  if (negated.is(SymOp::logical_and) || negated.is(SymOp::logical_or)) {
    Words parts;
    for (const Word operand : negated.operands) {
      parts.push_back(build_negation(operand));
    }
    return junction(negated.is(SymOp::logical_and) ? SymOp::logical_or : SymOp::logical_and, parts);
  }
  return intern(boolean(Form::negation, SymOp::equal, {condition}));
}

}  // namespace strata::symbolic
