#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>

// Python's arithmetic on plain numbers. It throws ValueError where Python raises, and where an
// integer is too large for the answer to be exact.
namespace strata::symbolic::python {

/// Kept below 2^126 in magnitude, so that a sum cannot wrap. A bool is 0 or 1.
__extension__ using Integer = __int128;

/// An integer beyond that.
struct Huge {
  bool is_negative;
};

using Number = std::variant<Integer, double, Huge>;

struct Function {
  /// The kind of its result. `widest` is that of its widest operand, and `arithmetic` is the same
  /// but never a bool.
  enum class Gives : uint8_t { boolean, integer, floating, widest, arithmetic };

  /// Two or more, which are taken from the left.
  static constexpr size_t many = 0;

  std::string_view name;
  /// Empty if it is written as a call.
  std::string_view sign;
  size_t arity;
  Gives gives;
  /// One with one operand ignores the second. Null for those that may skip an operand.
  Number (*apply)(const Number&, const Number&);
};

/// Null if there is none.
[[nodiscard]] const Function* find_function(std::string_view name, size_t operand_count);

[[nodiscard]] bool is_true(const Number& number);
[[nodiscard]] double to_float(const Number& number);
[[nodiscard]] int64_t to_int64(const Number& number);

}  // namespace strata::symbolic::python
