#pragma once

#include <strata/core/error.h>
#include <strata/core/text.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// A branch depends on a value that is only known once the data is.
class DataDependentError : public Error {
 public:
  using Error::Error;
};

namespace detail {

/// An expression is named by a word whose top 16 bits hold this tag. The band lies near the lowest
/// int64 but excludes it, since slices use that value for "from the start".
inline constexpr uint64_t symbolic_tag = 0x8001;

constexpr bool is_symbolic_word(int64_t word) {
  return static_cast<uint64_t>(word) >> 48 == symbolic_tag;
}

enum class SymOp : uint8_t {
  add,
  subtract,
  multiply,
  floor_divide,
  modulo,
  min,
  max,
  equal,
  less,
  logical_and,
  logical_or,
};

// The slow paths, over words. A bool is the word 0 or 1. `apply` also takes the plain operands that
// the inline paths turn down, and throws for overflow and for division by zero.
int64_t sym_apply(SymOp op, int64_t a, int64_t b);
int64_t sym_negate(int64_t condition);
int64_t sym_guard(int64_t word);
std::optional<int64_t> sym_known(int64_t word);
std::optional<int64_t> sym_try_guard(int64_t word);
bool sym_expect(int64_t condition);
std::string sym_text(int64_t word);
[[noreturn]] void throw_reserved_integer(int64_t value);

}  // namespace detail

/// A bool, or a condition over symbolic sizes.
///
/// Testing a symbolic one, as in `if (n == 1)`, answers from the example that is being traced and
/// records a guard. It throws DataDependentError if the answer depends on data.
class SymBool {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr SymBool(std::same_as<bool> auto value) : word_(value ? 1 : 0) {}

  [[nodiscard]] constexpr bool is_symbolic() const { return detail::is_symbolic_word(word_); }
  explicit operator bool() const { return (is_symbolic() ? detail::sym_guard(word_) : word_) != 0; }

  // `&` and `|` build a larger condition, where `&&` and `||` test each side in turn.
  friend SymBool operator!(SymBool a) {
    return from_word(a.is_symbolic() ? detail::sym_negate(a.word_) : 1 - a.word_);
  }
  friend SymBool operator&(SymBool a, SymBool b) {
    return apply(detail::SymOp::logical_and, a, b, a.word_ & b.word_);
  }
  friend SymBool operator|(SymBool a, SymBool b) {
    return apply(detail::SymOp::logical_or, a, b, a.word_ | b.word_);
  }

  /// The representation. Equal words are the same condition.
  [[nodiscard]] constexpr int64_t word() const { return word_; }
  [[nodiscard]] static constexpr SymBool from_word(int64_t word) {
    SymBool result = false;
    result.word_ = word;
    return result;
  }

 private:
  static SymBool apply(detail::SymOp op, SymBool a, SymBool b, int64_t if_plain) {
    const bool symbolic = a.is_symbolic() || b.is_symbolic();
    return from_word(symbolic ? detail::sym_apply(op, a.word_, b.word_) : if_plain);
  }

  int64_t word_;
};

/// A size, stride or index: a plain integer, or an expression over symbols while a program is being
/// traced. Arithmetic throws ShapeError on overflow, and comparisons give a `SymBool`.
class SymInt {
 public:
  constexpr SymInt() = default;

  template <std::integral T>
    requires(!std::same_as<T, bool>)
  constexpr SymInt(T value)  // NOLINT(google-explicit-constructor)
      : word_(static_cast<int64_t>(value)) {
    if (is_symbolic()) [[unlikely]] {
      detail::throw_reserved_integer(word_);
    }
  }

  [[nodiscard]] constexpr bool is_symbolic() const { return detail::is_symbolic_word(word_); }

  /// The integer. For a symbolic one, this records a guard that fixes it at the example's value.
  [[nodiscard]] int64_t guard() const { return is_symbolic() ? detail::sym_guard(word_) : word_; }

  /// The integer, if it can be had without a guard.
  [[nodiscard]] std::optional<int64_t> known() const {
    return is_symbolic() ? detail::sym_known(word_) : word_;
  }

  friend SymInt operator+(SymInt a, SymInt b) {
    int64_t sum = 0;
    const bool overflow = __builtin_add_overflow(a.word_, b.word_, &sum);
    return apply(detail::SymOp::add, a, b, !overflow, sum);
  }
  friend SymInt operator-(SymInt a, SymInt b) {
    int64_t difference = 0;
    const bool overflow = __builtin_sub_overflow(a.word_, b.word_, &difference);
    return apply(detail::SymOp::subtract, a, b, !overflow, difference);
  }
  friend SymInt operator*(SymInt a, SymInt b) {
    int64_t product = 0;
    const bool overflow = __builtin_mul_overflow(a.word_, b.word_, &product);
    return apply(detail::SymOp::multiply, a, b, !overflow, product);
  }
  /// Rounds toward negative infinity, as Python's `//` does.
  friend SymInt operator/(SymInt a, SymInt b) {
    const bool simple = a.word_ >= 0 && b.word_ > 0;
    return apply(detail::SymOp::floor_divide, a, b, simple, simple ? a.word_ / b.word_ : 0);
  }
  /// Takes the sign of `b`, as Python's `%` does.
  friend SymInt operator%(SymInt a, SymInt b) {
    const bool simple = a.word_ >= 0 && b.word_ > 0;
    return apply(detail::SymOp::modulo, a, b, simple, simple ? a.word_ % b.word_ : 0);
  }
  friend SymInt sym_min(SymInt a, SymInt b) {
    return apply(detail::SymOp::min, a, b, true, a.word_ < b.word_ ? a.word_ : b.word_);
  }
  friend SymInt sym_max(SymInt a, SymInt b) {
    return apply(detail::SymOp::max, a, b, true, a.word_ < b.word_ ? b.word_ : a.word_);
  }
  friend SymInt operator-(SymInt a) { return 0 - a; }
  SymInt& operator+=(SymInt other) { return *this = *this + other; }
  SymInt& operator-=(SymInt other) { return *this = *this - other; }
  SymInt& operator*=(SymInt other) { return *this = *this * other; }

  friend SymBool operator==(SymInt a, SymInt b) {
    return compare(detail::SymOp::equal, a, b, a.word_ == b.word_);
  }
  friend SymBool operator<(SymInt a, SymInt b) {
    return compare(detail::SymOp::less, a, b, a.word_ < b.word_);
  }
  friend SymBool operator!=(SymInt a, SymInt b) { return !(a == b); }
  friend SymBool operator>(SymInt a, SymInt b) { return b < a; }
  friend SymBool operator<=(SymInt a, SymInt b) { return !(b < a); }
  friend SymBool operator>=(SymInt a, SymInt b) { return !(a < b); }

  /// The representation: the integer itself unless symbolic. Equal words are the same expression.
  [[nodiscard]] constexpr int64_t word() const { return word_; }
  [[nodiscard]] static constexpr SymInt from_word(int64_t word) {
    SymInt result;
    result.word_ = word;
    return result;
  }

 private:
  static SymInt apply(detail::SymOp op, SymInt a, SymInt b, bool exact, int64_t if_plain) {
    if (exact && !a.is_symbolic() && !b.is_symbolic()) [[likely]] {
      return if_plain;
    }
    return from_word(detail::sym_apply(op, a.word_, b.word_));
  }

  static SymBool compare(detail::SymOp op, SymInt a, SymInt b, bool if_plain) {
    if (!a.is_symbolic() && !b.is_symbolic()) [[likely]] {
      return if_plain;
    }
    return SymBool::from_word(detail::sym_apply(op, a.word_, b.word_));
  }

  int64_t word_ = 0;
};

/// Whether `condition` holds for every value of its symbols. Records nothing, so it suits
/// shortcuts.
[[nodiscard]] inline bool is_known(SymBool condition) {
  return (condition.is_symbolic() ? detail::sym_known(condition.word()) : condition.word()) == 1;
}

/// Tests `condition` as `if` does, but answers false where that would throw DataDependentError. It
/// suits choices that either answer leaves correct.
[[nodiscard]] inline bool guard_or_false(SymBool condition) {
  const int64_t word = condition.word();
  return (condition.is_symbolic() ? detail::sym_try_guard(word) : word) == 1;
}

/// Tests `condition` as `if` does, but takes one that depends on data to be true, and has the
/// traced program assert it. It suits validation: `if (!expect(a == b)) throw ShapeError(...)`.
[[nodiscard]] inline bool expect(SymBool condition) {
  return condition.is_symbolic() ? detail::sym_expect(condition.word()) : condition.word() != 0;
}

/// States a fact about sizes, so that later branches can rely on it. Throws ValueError if it is
/// false; where it depends on data, the traced program asserts it at run time.
void check(SymBool condition, std::string_view message = {});

[[nodiscard]] std::string to_string(SymInt value);
[[nodiscard]] std::string to_string(SymBool value);

}  // namespace strata

template <>
struct fmt::formatter<strata::SymInt> : strata::detail::TextFormatter<strata::SymInt> {};
template <>
struct fmt::formatter<strata::SymBool> : strata::detail::TextFormatter<strata::SymBool> {};

#pragma GCC visibility pop
