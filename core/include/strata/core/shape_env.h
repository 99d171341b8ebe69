#pragma once

#include <strata/core/scalar.h>
#include <strata/core/sym_int.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strata::symbolic {
class Env;
}

#pragma GCC visibility push(default)

namespace strata {

/// The integers from `min` to `max`, inclusive. An end at the limit of int64 is no bound at all.
/// The default suits a size.
struct SymRange {
  [[nodiscard]] static constexpr SymRange all() { return {.min = INT64_MIN}; }
  friend constexpr bool operator==(SymRange, SymRange) = default;

  int64_t min = 0;
  int64_t max = INT64_MAX;
};

/// "[2, 6]", "[0, inf)"
[[nodiscard]] std::string to_string(SymRange range);

/// A condition on data that tracing took to be true, and that the traced program must test.
struct Assertion {
  SymBool condition;
  /// What was passed to `check`, if anything.
  std::string message;
};

/// A shared handle to the symbols of one trace, the expressions over them, and what the trace has
/// assumed. All go with the last handle; using a symbolic value after that throws ValueError, as
/// does mixing the symbols of two environments.
///
///     ShapeEnv env;
///     SymInt n = env.new_symbol(8);
///     to_string((2 * n + 4) / 2);  // "s0 + 2"
///     if (n != 1) { ... }          // Taken, as 8 is not 1. env.guards() is now {s0 != 1}.
///
/// One thread at a time may compute with an environment's symbols. Once none does, any number may
/// print them and evaluate them with `Bindings`.
class ShapeEnv {
 public:
  ShapeEnv();

  /// The environment that `value` belongs to, or nothing for a plain number.
  [[nodiscard]] static std::optional<ShapeEnv> of(const Scalar& value);

  /// A *backed* symbol: branches on it follow `example` and record guards. It is called s0, s1, ...
  /// unless given a `name`. Throws ValueError if `example` lies outside `range`.
  [[nodiscard]] SymInt new_symbol(int64_t example, SymRange range = {},
                                  std::string_view name = {}) const;

  /// An *unbacked* symbol, u0, u1, ...: an integer that only the data can tell. `origin` names the
  /// operator that made it, for errors.
  [[nodiscard]] SymInt new_unbacked_int(std::string_view origin, SymRange range = {}) const;

  /// An unbacked number with any value of its kind. A float can be passed on, but not examined.
  [[nodiscard]] Scalar new_unbacked_number(std::string_view origin, Scalar::Kind kind) const;

  // These lists are oldest first and only ever grow, which invalidates earlier spans. An entry may
  // rely on those before it.
  [[nodiscard]] std::span<const Scalar> symbols() const;
  [[nodiscard]] std::span<const SymBool> guards() const;
  [[nodiscard]] std::span<const Assertion> assertions() const;

  /// Whether both handles name the same environment.
  friend bool operator==(const ShapeEnv&, const ShapeEnv&) = default;

 private:
  friend class Bindings;

  explicit ShapeEnv(std::shared_ptr<symbolic::Env> env);

  std::shared_ptr<symbolic::Env> env_;
};

/// Whether `value` is a symbol by itself, rather than a number or a larger expression.
[[nodiscard]] bool is_symbol(const Scalar& value);

/// The symbols in `value` as it is written, oldest first.
[[nodiscard]] std::vector<Scalar> symbols_of(const Scalar& value);

/// What `value` is for the examples, or nothing if it depends on data. Records no guard.
[[nodiscard]] std::optional<Scalar> example_of(const Scalar& value);

/// Bounds on `value`, given the guards and assertions so far. They need not be tight.
[[nodiscard]] SymRange range_of(SymInt value);

/// `value` rewritten with the guards and assertions so far, as any arithmetic on it would be.
[[nodiscard]] Scalar simplify(const Scalar& value);

/// Values for the symbols of an environment, for one run of a traced program. A value may itself be
/// symbolic in another environment, which then gains the guards that the comparisons here need.
///
/// The methods that test something give nothing if it holds, and otherwise a sentence that says
/// what does not. All throw ValueError if they need a symbol that has no value.
class Bindings {
 public:
  explicit Bindings(ShapeEnv env);

  /// Makes `target` evaluate to `value`. If it has one symbol without a value, as `s0` or
  /// `2*s0 + 1` may, this solves for that symbol. If it has none, this compares.
  [[nodiscard]] std::optional<std::string> bind(const Scalar& target, const Scalar& value);

  /// Tests the range that each bound symbol was made with, then every guard.
  [[nodiscard]] std::optional<std::string> check_guards();

  /// Tests one condition, in the sense of `expect`.
  [[nodiscard]] std::optional<std::string> check(const Assertion& assertion);

  [[nodiscard]] Scalar evaluate(const Scalar& expression);

 private:
  [[nodiscard]] std::optional<Scalar>& slot_of(int64_t atom);
  [[nodiscard]] int64_t value_of(int64_t word);
  [[nodiscard]] std::optional<std::string> solve(int64_t target, int64_t symbol, SymInt value);
  [[nodiscard]] std::string values_text(const Scalar& expression);

  ShapeEnv env_;
  /// One for each symbol, and for each quotient, remainder, minimum and maximum once worked out.
  std::vector<std::optional<Scalar>> values_;
};

}  // namespace strata

template <>
struct fmt::formatter<strata::SymRange> : strata::detail::TextFormatter<strata::SymRange> {};

#pragma GCC visibility pop
