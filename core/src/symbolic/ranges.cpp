#include <algorithm>

#include "env.h"

// What values an expression can take: interval arithmetic, and a search for proofs beyond it.
namespace strata::symbolic {
namespace {

constexpr int64_t lowest = INT64_MIN;
constexpr int64_t highest = INT64_MAX;

bool is_infinite(int64_t end) { return end == lowest || end == highest; }

/// Keeps a lower end from reading as plus infinity, and an upper one as minus infinity.
SymRange between(int64_t min, int64_t max) {
  return {std::min(min, highest - 1), std::max(max, lowest + 1)};
}

SymRange intersection(SymRange a, SymRange b) {
  return between(std::max(a.min, b.min), std::min(a.max, b.max));
}

int64_t add_ends(int64_t a, int64_t b) {
  if (is_infinite(a) || is_infinite(b)) {
    return is_infinite(a) ? a : b;
  }
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    return a < 0 ? lowest : highest;
  }
  return sum;
}

int64_t multiply_ends(int64_t a, int64_t b) {
  int64_t product = 0;
  if (a != 0 && b != 0 &&
      (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product))) {
    return (a < 0) != (b < 0) ? lowest : highest;
  }
  return product;
}

SymRange exactly(int64_t value) { return between(value, value); }

SymRange operator+(SymRange a, SymRange b) {
  return between(add_ends(a.min, b.min), add_ends(a.max, b.max));
}

SymRange operator*(SymRange a, SymRange b) {
  const auto [min, max] = std::minmax({multiply_ends(a.min, b.min), multiply_ends(a.min, b.max),
                                       multiply_ends(a.max, b.min), multiply_ends(a.max, b.max)});
  return between(min, max);
}

SymRange quotient_range(SymRange a, SymRange b) {
  if (b.min < 0) {
    return SymRange::all();
  }
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max(b.max, least);
  const auto divide = [](int64_t end, int64_t divisor) {
    return is_infinite(end) ? end : floor_quotient(end, divisor);
  };
  return {divide(a.min, a.min < 0 ? least : most), divide(a.max, a.max < 0 ? most : least)};
}

SymRange remainder_range(SymRange a, SymRange b) {
  const SymRange by_divisor{std::min<int64_t>(add_ends(b.min, 1), 0),
                            std::max<int64_t>(add_ends(b.max, -1), 0)};
  return a.min >= 0 ? intersection(by_divisor, {lowest, a.max}) : by_divisor;
}

}  // namespace

SymRange Env::range(Word word) {
  if (!is_symbolic_word(word)) {
    return {word, word};
  }
  Node& value = node(word);
  if (value.range_epoch != epoch_) {
    value.range = value.form == Node::Form::sum ? range(value.polynomial) : atom_range(value);
    value.range_epoch = epoch_;
  }
  return value.range;
}

SymRange Env::atom_range(const Node& atom) {
  SymRange own = atom.declared;
  if (atom.form == Node::Form::operation) {
    const SymRange a = range(atom.operands[0]);
    const SymRange b = range(atom.operands[1]);
    switch (atom.op) {
      case SymOp::floor_divide: own = quotient_range(a, b); break;
      case SymOp::modulo: own = remainder_range(a, b); break;
      case SymOp::min: own = {std::min(a.min, b.min), std::min(a.max, b.max)}; break;
      default: own = {std::max(a.min, b.min), std::max(a.max, b.max)}; break;
    }
  }
  const auto learnt = bounds_.find(atom.polynomial);
  return intersection(own, learnt == bounds_.end() ? SymRange::all() : learnt->second);
}

SymRange Env::range(const Polynomial& value) {
  SymRange sum = exactly(0);
  for (const Term& term : value.terms()) {
    SymRange product = exactly(term.coefficient);
    for (const Atom factor : term.factors) {
      product = product * range(factor);
    }
    sum = sum + product;
  }
  if (bounds_.empty() || value.is_constant() || value.only_atom()) {
    return sum;
  }
  const auto [scale, varying] = value.primitive();
  const auto learnt = bounds_.find(varying);
  if (learnt == bounds_.end()) {
    return sum;
  }
  return intersection(sum, exactly(scale) * learnt->second + exactly(value.constant()));
}

void Env::narrow(const Polynomial& value, SymRange bounds) {
  // The polynomial of a comparison is reduced, so the scale is 1 or -1 and is its own inverse.
  const auto [scale, varying] = value.primitive();
  const SymRange implied = exactly(scale) * (bounds + exactly(-1) * exactly(value.constant()));
  SymRange& learnt = bounds_.try_emplace(varying, SymRange::all()).first->second;
  learnt = intersection(learnt, implied);
}

/// Shows that a polynomial is not negative by taking out one atom at a time, outermost first. With
/// the polynomial as `x*slope + rest`, it is enough that it holds with `x` at a lower bound if the
/// slope is not negative, or at an upper bound if it is not positive. Bounds may be expressions.
class Env::Prover {
 public:
  explicit Prover(Env& env) : env_(env) {}

  bool proves(const Polynomial& value) {
    const SymRange range = env_.range(value);
    if (range.min >= 0) {
      return true;
    }
    if (range.max < 0 || --steps_left_ < 0 || env_.example(value).value_or(0) < 0) {
      return false;
    }
    const Atom x = value.newest_atom();
    const auto [slope, rest] = value.divide_by_atom(x);
    const Goal goal{x, slope, rest};
    const bool rising = proves(slope);
    if (!rising && !proves(0 - slope)) {
      return holds_for_both_operands(goal);
    }
    const int64_t end = rising ? env_.range(x).min : env_.range(x).max;
    return holds_by_form(goal, rising) || holds_by_facts(goal, rising) ||
           (!is_infinite(end) && holds_at(goal, end));
  }

 private:
  struct Goal {
    Atom x;
    const Polynomial& slope;
    const Polynomial& rest;
  };

  /// Whether the goal holds for `x = bound / scale`, where `scale` is positive. An integer that
  /// is above -1 is not negative, which leaves some slack.
  bool holds_at(const Goal& goal, const Polynomial& bound, int64_t scale = 1) {
    return steps_left_ > 0 && proves(bound * goal.slope + scale * goal.rest + (scale - 1));
  }

  bool holds_for_both_operands(const Goal& goal) {
    const Node& x = env_.node(goal.x);
    return (x.is(SymOp::min) || x.is(SymOp::max)) &&
           holds_at(goal, env_.polynomial(x.operands[0])) &&
           holds_at(goal, env_.polynomial(x.operands[1]));
  }

  bool holds_by_form(const Goal& goal, bool from_below) {
    const Node& x = env_.node(goal.x);
    if (x.form != Node::Form::operation) {
      return false;
    }
    const Polynomial a = env_.polynomial(x.operands[0]);
    const Polynomial b = env_.polynomial(x.operands[1]);
    if (x.is(SymOp::min) || x.is(SymOp::max)) {
      return from_below == x.is(SymOp::max) ? holds_at(goal, a) || holds_at(goal, b)
                                            : holds_for_both_operands(goal);
    }
    if (x.is(SymOp::floor_divide) && b.is_constant()) {
      return holds_at(goal, from_below ? a - b + 1 : a, b.constant());
    }
    if (from_below || !proves(b)) {
      return false;
    }
    return (x.is(SymOp::modulo) && holds_at(goal, b - 1)) || (proves(a) && holds_at(goal, a));
  }

  bool holds_by_facts(const Goal& goal, bool from_below) {
    if (facts_left_ == 0) {
      return false;
    }
    --facts_left_;
    const bool holds = std::ranges::any_of(env_.bounds_, [&](const auto& fact) {
      return fact.first.terms().size() > 1 &&
             holds_by_fact(goal, from_below, fact.first, fact.second);
    });
    ++facts_left_;
    return holds;
  }

  /// A range for `k*x + others` bounds `x` by `(end - others) / k`.
  bool holds_by_fact(const Goal& goal, bool from_below, const Polynomial& fact, SymRange range) {
    const auto [slope, others] = fact.divide_by_atom(goal.x);
    const int64_t k = slope.is_constant() ? slope.constant() : 0;
    const int64_t end = from_below == (k > 0) ? range.min : range.max;
    if (k == 0 || k == lowest || is_infinite(end)) {
      return false;
    }
    return holds_at(goal, k > 0 ? end - others : others - end, std::abs(k));
  }

  Env& env_;
  // The search is exponential, and facts may lead in circles. Giving up only costs a guard.
  int steps_left_ = 200;
  int facts_left_ = 3;
};

bool Env::proves_non_negative(const Polynomial& value) {
  try {
    return Prover(*this).proves(value);
  } catch (const ShapeError&) {
    return false;  // A step of the proof overflowed, which the program itself need not.
  }
}

}  // namespace strata::symbolic
