#pragma once

#include <strata/core/small_vector.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace strata::symbolic {

/// The word of an expression that is not a sum or a product: a symbol, quotient, remainder, minimum
/// or maximum. An atom's word is greater than those of the atoms inside it.
using Atom = int64_t;

struct Term {
  friend bool operator==(const Term&, const Term&) = default;

  int64_t coefficient = 0;
  /// Ascending, with an atom repeated for each power.
  SmallVector<Atom, 4> factors = {};
};

/// A sum of terms in one canonical form: none is zero, no two have the same factors, and the
/// highest degree comes first. Arithmetic throws ShapeError if a coefficient overflows.
class Polynomial {
 public:
  Polynomial() = default;
  Polynomial(int64_t constant);  // NOLINT(google-explicit-constructor)
  explicit Polynomial(std::vector<Term> terms);
  [[nodiscard]] static Polynomial of_atom(Atom atom);

  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] bool is_constant() const { return terms_.empty() || terms_[0].factors.empty(); }
  [[nodiscard]] int64_t constant() const;
  [[nodiscard]] Polynomial without_constant() const;

  /// The atom, if this is that and nothing more.
  [[nodiscard]] std::optional<Atom> as_atom() const;
  /// The atom, if this is a multiple of it plus a constant.
  [[nodiscard]] std::optional<Atom> only_atom() const;
  /// Expects there to be one.
  [[nodiscard]] Atom newest_atom() const;

  /// The greatest term with a positive coefficient that divides every term.
  [[nodiscard]] Term common_factor() const;

  /// `q` and `r` such that this is `q * divisor + r`, and `divisor` divides no term of `r`.
  [[nodiscard]] std::pair<Polynomial, Polynomial> divide(const Term& divisor) const;
  [[nodiscard]] std::pair<Polynomial, Polynomial> divide_by_atom(Atom atom) const;
  [[nodiscard]] std::optional<Polynomial> divide_exactly(const Polynomial& divisor) const;

  /// `p` and `n`, with positive coefficients, such that this is `p - n + constant()`.
  [[nodiscard]] std::pair<Polynomial, Polynomial> sides() const;

  /// `k` and `p` such that this is `k * p + constant()`, with the same `p` for every such multiple.
  /// Expects this not to be constant.
  [[nodiscard]] std::pair<int64_t, Polynomial> primitive() const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend bool operator==(const Polynomial&, const Polynomial&) = default;
  /// An arbitrary order, for maps.
  friend bool operator<(const Polynomial& a, const Polynomial& b);

 private:
  std::vector<Term> terms_;
};

/// The greatest term with a positive coefficient that divides both.
[[nodiscard]] Term common_factor(const Term& a, const Term& b);

/// Rounds toward negative infinity. Throws for a zero divisor and for overflow.
[[nodiscard]] int64_t floor_quotient(int64_t a, int64_t b);
[[nodiscard]] int64_t floor_remainder(int64_t a, int64_t b);

[[noreturn]] void throw_overflow(int64_t a, int64_t b);

}  // namespace strata::symbolic
