#pragma once

#include <strata/core/scalar.h>

#include <concepts>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// A double, or an expression over sizes and `item()`s that a traced program works out on each run.
/// It is a `Scalar`, so operators take it.
///
///     Tensor scaled = x / sqrt(SymFloat(x.sym_size(1)));
///     SymInt kept = ceil(x.sym_size(0) * 0.25);
///     SymBool is_small = loss.item() < 1e-3;
///
/// The arithmetic is Python's, whether the numbers are plain or symbolic: it throws ValueError for
/// a division by zero, outside a function's domain, and where NaN or an infinity is made an
/// integer.
class SymFloat : public Scalar {
 public:
  // NOLINTBEGIN(google-explicit-constructor): any number converts, as it does to a double.
  constexpr SymFloat(double value = 0) : Scalar(value) {}
  SymFloat(SymInt value) : SymFloat(Scalar(value)) {}
  SymFloat(const Scalar& value);
  // NOLINTEND(google-explicit-constructor)

  /// The double. A symbolic one guards the sizes in it, and throws DataDependentError if it comes
  /// from data.
  [[nodiscard]] double guard() const { return to<double>(); }

  /// `function` is one of Python's, such as "truediv".
  [[nodiscard]] static Scalar apply(std::string_view function, const SymFloat& a);
  [[nodiscard]] static Scalar apply(std::string_view function, const SymFloat& a,
                                    const SymFloat& b);

  friend SymFloat operator-(const SymFloat& a) { return apply("neg", a); }
  SymFloat& operator+=(const SymFloat& other) { return *this = apply("add", *this, other); }
  SymFloat& operator-=(const SymFloat& other) { return *this = apply("sub", *this, other); }
  SymFloat& operator*=(const SymFloat& other) { return *this = apply("mul", *this, other); }
  SymFloat& operator/=(const SymFloat& other) { return *this = apply("truediv", *this, other); }

  // Only a SymFloat argument finds these, so `sqrt(2.0)` stays the standard library's.
  friend SymFloat abs(const SymFloat& a) { return apply("abs", a); }
  friend SymFloat sqrt(const SymFloat& a) { return apply("sqrt", a); }
  friend SymFloat exp(const SymFloat& a) { return apply("exp", a); }
  friend SymFloat log(const SymFloat& a) { return apply("log", a); }
  friend SymFloat pow(const SymFloat& a, const SymFloat& b) { return apply("pow", a, b); }
  friend SymInt floor(const SymFloat& a) { return apply("floor", a).to_sym_int(); }
  friend SymInt ceil(const SymFloat& a) { return apply("ceil", a).to_sym_int(); }
  friend SymInt trunc(const SymFloat& a) { return apply("trunc", a).to_sym_int(); }
};

namespace detail {

template <class T>
concept SymNumber = std::same_as<T, SymInt> || std::same_as<T, Scalar> || std::same_as<T, SymFloat>;

template <class T>
concept FloatNumber = std::floating_point<T> || std::same_as<T, SymFloat>;

/// One of the two is a float by its type, so `n / 2` keeps its meaning for a `SymInt`.
template <class A, class B>
concept FloatOperands = (FloatNumber<A> && SymNumber<B>) || (SymNumber<A> && FloatNumber<B>) ||
                        (std::same_as<A, SymFloat> && std::integral<B>) ||
                        (std::integral<A> && std::same_as<B, SymFloat>);

}  // namespace detail

template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymFloat operator+(const A& a, const B& b) {
  return SymFloat::apply("add", a, b);
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymFloat operator-(const A& a, const B& b) {
  return SymFloat::apply("sub", a, b);
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymFloat operator*(const A& a, const B& b) {
  return SymFloat::apply("mul", a, b);
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymFloat operator/(const A& a, const B& b) {
  return SymFloat::apply("truediv", a, b);
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymFloat sym_min(const A& a, const B& b) {
  return SymFloat::apply("min", a, b);
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymFloat sym_max(const A& a, const B& b) {
  return SymFloat::apply("max", a, b);
}

template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymBool operator==(const A& a, const B& b) {
  return SymFloat::apply("eq", a, b).to_sym_bool();
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymBool operator!=(const A& a, const B& b) {
  return SymFloat::apply("ne", a, b).to_sym_bool();
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymBool operator<(const A& a, const B& b) {
  return SymFloat::apply("lt", a, b).to_sym_bool();
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymBool operator<=(const A& a, const B& b) {
  return SymFloat::apply("le", a, b).to_sym_bool();
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymBool operator>(const A& a, const B& b) {
  return SymFloat::apply("gt", a, b).to_sym_bool();
}
template <class A, detail::FloatOperands<A> B>
[[nodiscard]] SymBool operator>=(const A& a, const B& b) {
  return SymFloat::apply("ge", a, b).to_sym_bool();
}

}  // namespace strata

template <>
struct fmt::formatter<strata::SymFloat> : fmt::formatter<strata::Scalar> {};

#pragma GCC visibility pop
