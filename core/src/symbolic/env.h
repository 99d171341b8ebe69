#pragma once

#include <strata/core/detail/formula.h>
#include <strata/core/shape_env.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "polynomial.h"

namespace strata::symbolic {

using detail::is_symbolic_word;
using detail::SymOp;

/// A plain integer or bool, the bits of a float, or the name of a node: the tag, 24 bits for its
/// environment and 24 for its position there.
using Word = int64_t;
using Words = SmallVector<Word, 2>;

/// One expression. Its meaning never changes; what is known about it does.
struct Node {
  enum class Form : uint8_t {
    symbol,
    /// `polynomial`, which is more than one atom.
    sum,
    /// `op` over `operands`: two, or more for a conjunction or disjunction.
    operation,
    /// Of an equality, a formula or a bool symbol. Other conditions have one of their own form.
    negation,
    /// `formula`, whose symbolic numbers are the `operands`, ascending.
    formula,
  };

  [[nodiscard]] bool is(SymOp wanted) const { return form == Form::operation && op == wanted; }

  Form form = Form::symbol;
  SymOp op = SymOp::add;
  Scalar::Kind kind = Scalar::Kind::integer;
  Words operands = {};
  /// An integer's value. For a comparison, what it says is zero (`equal`) or at least zero
  /// (`less`).
  Polynomial polynomial = {};
  std::optional<detail::Formula> formula = std::nullopt;
  /// Ascending.
  Words symbols = {};
  /// Nothing if any symbol is unbacked.
  std::optional<int64_t> example = std::nullopt;
  /// Counts symbols and other atoms, so that `Bindings` can keep their values in an array.
  uint32_t slot = 0;

  // For a symbol.
  std::string name = {};
  std::string origin = {};
  SymRange declared = SymRange::all();

  /// What a guard or an assertion has shown a symbol or a condition to equal.
  std::optional<Word> settled = std::nullopt;

  // Caches, each good while the environment is in the epoch beside it.
  Word current = 0;
  uint64_t current_epoch = 0;
  SymRange range = {};
  uint64_t range_epoch = 0;
};

/// What a `ShapeEnv` points to.
///
/// New expressions are simplified with all that has been assumed so far. That is sound because a
/// traced program tests its guards first, and each assertion before whatever was computed after it.
/// A division is taken to have a divisor other than zero.
class Env : public std::enable_shared_from_this<Env> {
 public:
  // Storage, in env.cpp.

  Env();
  Env(const Env&) = delete;
  Env& operator=(const Env&) = delete;
  ~Env();

  /// The environment of a symbolic word. `find` gives null if it is gone, where `of` throws.
  [[nodiscard]] static Env* find(Word word);
  [[nodiscard]] static Env& of(Word word);

  /// Environments are numbered as they are made.
  [[nodiscard]] uint64_t serial() const { return serial_; }
  [[nodiscard]] static uint64_t next_serial();

  /// Throws ValueError if `word` is symbolic and from elsewhere.
  void require_own(Word word) const;
  [[nodiscard]] Node& node(Word word) const { return *nodes_[position_of(word)]; }
  [[nodiscard]] uint32_t slot_count() const { return slot_count_; }

  /// Takes the kind, name, origin, range and example from `symbol`.
  Scalar add_symbol(Node symbol);
  [[nodiscard]] Scalar to_scalar(Word word) const;
  [[nodiscard]] std::span<const Scalar> symbols() const { return symbols_; }

  [[nodiscard]] Polynomial polynomial(Word word) const;
  [[nodiscard]] std::optional<int64_t> example(const Polynomial& value) const;

  // Building expressions, in simplify.cpp.

  Word apply(SymOp op, Word a, Word b);
  Word negate(Word condition);
  /// `numbers` are the symbolic ones in `formula`.
  Scalar add_formula(const detail::Formula& formula, Words numbers);
  /// `word` as it would come out if it were built now.
  Word current(Word word);

  // Bounds, in ranges.cpp.

  SymRange range(Word word);
  SymRange range(const Polynomial& value);
  /// True only if `value >= 0` follows from the ranges and facts. It may miss that it does.
  bool proves_non_negative(const Polynomial& value);

  // Assumptions, in facts.cpp.

  std::optional<int64_t> known(Word word);
  std::optional<int64_t> try_guard(Word word);
  int64_t guard(Word word);
  bool expect(Word condition, std::string_view message);
  [[nodiscard]] std::span<const SymBool> guards() const { return guards_; }
  [[nodiscard]] std::span<const Assertion> assertions() const { return assertions_; }

  // In text.cpp.
  [[nodiscard]] std::string text(Word word) const;

 private:
  class Prover;

  using Call = std::array<int64_t, 3>;
  struct CallHash {
    size_t operator()(const Call& call) const noexcept;
  };

  static constexpr int position_bits = 24;
  static size_t position_of(Word word) { return word & ((Word{1} << position_bits) - 1); }

  Word append(Node added);
  Word intern(Node wanted);
  Word intern(const Polynomial& value);

  // These expect operands that are current.
  Word build(SymOp op, Word a, Word b);
  Word build_negation(Word condition);
  Word atom(SymOp op, Word a, Word b);
  Word condition(Node wanted);
  Polynomial divide(SymOp op, const Polynomial& a, const Polynomial& b);
  Word extremum(SymOp op, Word a, Word b);
  std::optional<Word> merge_clamps(SymOp op, Word a, int64_t limit);
  Word is_zero(const Polynomial& value);
  Word is_non_negative(const Polynomial& value);
  std::optional<Word> split_product(const Polynomial& value);
  std::optional<Word> unwrap_bound(const Polynomial& value);
  Word junction(SymOp op, const Words& parts);
  Word rebuild(Word word);
  Word mark_current(Word word);

  SymRange atom_range(const Node& atom);

  void assume(Word condition);
  void learn(Word condition);
  void learn_zero(const Polynomial& value);
  void learn_not_zero(const Polynomial& value);
  bool replace_symbol(const Polynomial& zero);
  void narrow(const Polynomial& value, SymRange bounds);
  void start_epoch();

  uint32_t id_;
  uint64_t serial_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::map<std::vector<int64_t>, Word> interned_;
  std::vector<Scalar> symbols_;
  uint32_t slot_count_ = 0;
  int backed_count_ = 0;
  int unbacked_count_ = 0;

  std::vector<SymBool> guards_;
  std::vector<Assertion> assertions_;
  /// The conditions assumed, in each form that they have been learnt in.
  std::vector<Word> facts_;
  /// What they say of the range of primitive polynomials.
  std::map<Polynomial, SymRange> bounds_;

  /// Rises whenever something is learnt.
  uint64_t epoch_ = 1;
  std::unordered_map<Call, Word, CallHash> memo_;
};

/// `expect` with a message for the assertion.
bool expect(SymBool condition, std::string_view message);

// The meaning of an expression, given that of its parts. These go through SymInt's own arithmetic,
// so they serve alike to evaluate, to rebuild, and to carry over into another environment.

Word compute(SymOp op, Word a, Word b);

/// `values` are those of the operands.
Word compute_formula(const Node& node, const Words& values);

[[nodiscard]] Scalar scalar_of(Scalar::Kind kind, Word word);

/// By halves, since a running total of n symbolic terms would build n sums of up to n terms.
template <class ValueOf>
SymInt compute(std::span<const Term> terms, const ValueOf& value_of) {
  constexpr size_t few = 8;
  if (terms.size() > few) {
    const SymInt front = compute(terms.first(terms.size() / 2), value_of);
    return front + compute(terms.subspan(terms.size() / 2), value_of);
  }
  SymInt sum = 0;
  for (const Term& term : terms) {
    SymInt product = term.coefficient;
    for (const Atom factor : term.factors) {
      product *= SymInt::from_word(value_of(factor));
    }
    sum += product;
  }
  return sum;
}

template <class ValueOf>
Word compute(const Polynomial& polynomial, const ValueOf& value_of) {
  return compute(std::span(polynomial.terms()), value_of).word();
}

/// Expects `node` not to be a symbol.
template <class ValueOf>
Word compute(const Node& node, const ValueOf& value_of) {
  if (node.form == Node::Form::sum) {
    return compute(node.polynomial, value_of);
  }
  if (node.form == Node::Form::formula) {
    Words values;
    for (const Word operand : node.operands) {
      values.push_back(value_of(operand));
    }
    return compute_formula(node, values);
  }
  Word result = value_of(node.operands[0]);
  for (size_t i = 1; i < node.operands.size(); ++i) {
    result = compute(node.op, result, value_of(node.operands[i]));
  }
  return node.form == Node::Form::negation ? (!SymBool::from_word(result)).word() : result;
}

}  // namespace strata::symbolic
