#include "polynomial.h"

#include <strata/core/error.h>

#include <algorithm>
#include <iterator>
#include <numeric>

namespace strata::symbolic {
namespace {

// Far beyond any real size. Without them, a few substitutions could fill the memory.
constexpr size_t max_product_terms = 4096;
constexpr size_t max_degree = 256;

size_t degree_of(const Polynomial& value) {
  return value.terms().empty() ? 0 : value.terms()[0].factors.size();
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    throw_overflow(a, b);
  }
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    throw_overflow(a, b);
  }
  return product;
}

/// Multiplying by a term keeps this order, which is what makes long division end.
bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) {
    return a.factors.size() > b.factors.size();
  }
  return std::ranges::lexicographical_compare(a.factors, b.factors);
}

std::optional<Term> quotient_of(const Term& term, const Term& divisor) {
  if (floor_remainder(term.coefficient, divisor.coefficient) != 0 ||
      !std::ranges::includes(term.factors, divisor.factors)) {
    return std::nullopt;
  }
  Term quotient{.coefficient = floor_quotient(term.coefficient, divisor.coefficient)};
  std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors));
  return quotient;
}

}  // namespace

void throw_overflow(int64_t a, int64_t b) {
  throw ShapeError("size arithmetic on {} and {} overflows 64 bits", a, b);
}

int64_t floor_remainder(int64_t a, int64_t b) {
  if (b == 0) {
    throw ValueError("size arithmetic divides {} by zero", a);
  }
  const int64_t truncated = b == -1 ? 0 : a % b;
  return truncated != 0 && (truncated < 0) != (b < 0) ? truncated + b : truncated;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == -1) {
    return checked_product(a, b);
  }
  const bool rounded_up = floor_remainder(a, b) != 0 && (a < 0) != (b < 0);
  return (a / b) - (rounded_up ? 1 : 0);
}

Term common_factor(const Term& a, const Term& b) {
  // The lowest int64 has no magnitude, but half of it divides it.
  const auto usable = [](int64_t value) { return value == INT64_MIN ? value / 2 : value; };
  Term common{.coefficient = std::gcd(usable(a.coefficient), usable(b.coefficient))};
  std::ranges::set_intersection(a.factors, b.factors, std::back_inserter(common.factors));
  return common;
}

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0) {
    terms_.push_back({.coefficient = constant});
  }
}

Polynomial::Polynomial(std::vector<Term> terms) {
  terms_.reserve(terms.size());
  for (Term& term : terms) {
    const auto place = std::ranges::lower_bound(terms_, term, precedes);
    if (place != terms_.end() && place->factors == term.factors) {
      place->coefficient = checked_sum(place->coefficient, term.coefficient);
    } else {
      terms_.insert(place, std::move(term));
    }
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });
}

Polynomial Polynomial::of_atom(Atom atom) {
  Polynomial result = 1;
  result.terms_[0].factors.push_back(atom);
  return result;
}

int64_t Polynomial::constant() const {
  return !terms_.empty() && terms_.back().factors.empty() ? terms_.back().coefficient : 0;
}

Polynomial Polynomial::without_constant() const {
  Polynomial rest = *this;
  if (constant() != 0) {
    rest.terms_.pop_back();
  }
  return rest;
}

std::optional<Atom> Polynomial::as_atom() const {
  return terms_.size() == 1 && terms_[0].coefficient == 1 ? only_atom() : std::nullopt;
}

std::optional<Atom> Polynomial::only_atom() const {
  if (terms_.size() != (constant() == 0 ? 1 : 2) || terms_[0].factors.size() != 1) {
    return std::nullopt;
  }
  return terms_[0].factors[0];
}

Atom Polynomial::newest_atom() const {
  Atom newest = INT64_MIN;
  for (const Term& term : terms_) {
    newest = term.factors.empty() ? newest : std::max(newest, term.factors.back());
  }
  return newest;
}

Term Polynomial::common_factor() const {
  Term common = terms_.empty() ? Term{.coefficient = 1} : terms_[0];
  for (const Term& term : terms_) {
    common = symbolic::common_factor(common, term);
  }
  return common;
}

std::pair<Polynomial, Polynomial> Polynomial::divide(const Term& divisor) const {
  std::pair<Polynomial, Polynomial> result;
  for (const Term& term : terms_) {
    if (std::optional<Term> quotient = quotient_of(term, divisor)) {
      result.first.terms_.push_back(std::move(*quotient));
    } else {
      result.second.terms_.push_back(term);
    }
  }
  return result;
}

std::pair<Polynomial, Polynomial> Polynomial::divide_by_atom(Atom atom) const {
  return divide({.coefficient = 1, .factors = {atom}});
}

std::optional<Polynomial> Polynomial::divide_exactly(const Polynomial& divisor) const {
  Polynomial quotient;
  for (Polynomial rest = *this; !rest.terms_.empty();) {
    const std::optional<Term> next = quotient_of(rest.terms_[0], divisor.terms_[0]);
    // What is left can grow exponentially before it proves not to divide. Giving up is safe.
    constexpr size_t slack = 256;
    if (!next || std::max(rest.terms_.size(), quotient.terms_.size()) > terms_.size() + slack) {
      return std::nullopt;
    }
    quotient.terms_.push_back(*next);
    rest = rest - Polynomial(std::vector{*next}) * divisor;
  }
  return quotient;
}

std::pair<Polynomial, Polynomial> Polynomial::sides() const {
  Polynomial positive = without_constant();
  std::erase_if(positive.terms_, [](const Term& term) { return term.coefficient < 0; });
  return {positive, positive - without_constant()};
}

std::pair<int64_t, Polynomial> Polynomial::primitive() const {
  const Polynomial varying = without_constant();
  const int64_t content = varying.common_factor().coefficient;
  const int64_t scale = terms_[0].coefficient < 0 ? -content : content;
  return {scale, varying.divide({.coefficient = scale}).first};
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  std::vector<Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) {
  // The constants go apart, as a slice's bound may be the lowest int64, which has no negative.
  int64_t constant = 0;
  if (__builtin_sub_overflow(a.constant(), b.constant(), &constant)) {
    throw_overflow(a.constant(), b.constant());
  }
  std::vector<Term> terms = a.without_constant().terms_;
  for (const Term& term : b.terms_) {
    if (!term.factors.empty()) {
      terms.push_back({checked_product(term.coefficient, -1), term.factors});
    }
  }
  terms.push_back({.coefficient = constant});
  return Polynomial(std::move(terms));
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  if (a.terms_.size() * b.terms_.size() > max_product_terms ||
      degree_of(a) + degree_of(b) > max_degree) {
    throw ShapeError("a product of sizes is beyond the limits of {} terms and degree {}",
                     max_product_terms, max_degree);
  }
  std::vector<Term> terms;
  terms.reserve(a.terms_.size() * b.terms_.size());
  for (const Term& x : a.terms_) {
    for (const Term& y : b.terms_) {
      terms.push_back({.coefficient = checked_product(x.coefficient, y.coefficient)});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors));
    }
  }
  return Polynomial(std::move(terms));
}

bool operator<(const Polynomial& a, const Polynomial& b) {
  return std::ranges::lexicographical_compare(a.terms_, b.terms_, [](const Term& x, const Term& y) {
    return x.factors == y.factors ? x.coefficient < y.coefficient : precedes(x, y);
  });
}

}  // namespace strata::symbolic
