#pragma once

#include <strata/core/scalar.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Arithmetic on sizes that a `SymInt` lacks: floats, rounding, powers, bits and conditionals, with
/// Python's meaning. An environment evaluates a formula and carries it into other traces, but does
/// not simplify it.
///
///     Formula half = Formula::of("truediv", {Scalar(n), Scalar(2.0)});
///     SymInt rounded_up = Formula::of("ceil", {half}).value().to_sym_int();
///
/// The functions have the names of Python's `operator` and `math` modules and its built-ins, along
/// with "and", "or" and "if". Integers are exact below 2^126; a larger one can only be compared.
class Formula {
 public:
  /// A number that is itself the value of a formula becomes that formula again.
  Formula(const Scalar& number);  // NOLINT(google-explicit-constructor)

  /// Nothing if no such function takes that many operands. Sums, products and the like take two or
  /// more. "if" takes the condition first.
  [[nodiscard]] static std::optional<Formula> call(std::string_view function,
                                                   std::vector<Formula> operands);
  /// The same, but throws ValueError.
  [[nodiscard]] static Formula of(std::string_view function, std::vector<Formula> operands);

  /// Empty for a number.
  [[nodiscard]] std::string_view function() const;
  [[nodiscard]] const Scalar& number() const;
  [[nodiscard]] std::span<const Formula> operands() const;
  [[nodiscard]] Scalar::Kind kind() const;

  /// The count of its numbers and functions, and how deep they nest.
  [[nodiscard]] int64_t size() const;
  [[nodiscard]] int64_t depth() const;

  /// Symbolic if any of its numbers is. Throws ValueError where Python would raise, and for an
  /// integer that is too large; a symbolic one does so for its examples, and later for each run.
  [[nodiscard]] Scalar value() const;

  /// With each symbolic number replaced by `f(number)`, which must be of the same kind.
  [[nodiscard]] Formula with_numbers(const std::function<Scalar(const Scalar&)>& f) const;

  /// Python's source, with `name_of` for each symbolic number.
  [[nodiscard]] std::string text(const std::function<std::string(const Scalar&)>& name_of) const;

 private:
  struct Parts;
  friend class FormulaEvaluator;

  explicit Formula(Parts parts);

  std::shared_ptr<const Parts> parts_;
};

/// Whether `number` is the symbolic value of a formula.
[[nodiscard]] bool is_formula(const Scalar& number);

}  // namespace strata::detail

#pragma GCC visibility pop
