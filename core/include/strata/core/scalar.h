#pragma once

#include <strata/core/dtype.h>
#include <strata/core/sym_int.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// A number passed to or returned by an operator: a bool, an integer or a double, possibly
/// symbolic, or a complex number.
class Scalar {
 public:
  enum class Kind : uint8_t { boolean, integer, floating, complex };

  // NOLINTBEGIN(google-explicit-constructor): any number is a Scalar.
  constexpr Scalar() = default;
  constexpr Scalar(std::same_as<bool> auto value) : word_(value), kind_(Kind::boolean) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  constexpr Scalar(T value) : word_(static_cast<int64_t>(value)) {}
  constexpr Scalar(std::floating_point auto value)
      : word_(std::bit_cast<int64_t>(static_cast<double>(value))), kind_(Kind::floating) {}
  constexpr Scalar(std::same_as<Half> auto value) : Scalar(static_cast<float>(value)) {}
  constexpr Scalar(std::same_as<BFloat16> auto value) : Scalar(static_cast<float>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(std::complex<T> value)
      : word_(std::bit_cast<int64_t>(static_cast<double>(value.real()))),
        imag_word_(std::bit_cast<int64_t>(static_cast<double>(value.imag()))),
        kind_(Kind::complex) {}
  constexpr Scalar(SymInt value) : word_(value.word()), symbolic_(value.is_symbolic()) {}
  constexpr Scalar(SymBool value)
      : word_(value.word()), kind_(Kind::boolean), symbolic_(value.is_symbolic()) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] constexpr Kind kind() const { return kind_; }
  [[nodiscard]] constexpr bool is_bool() const { return kind_ == Kind::boolean; }
  [[nodiscard]] constexpr bool is_integer() const { return kind_ == Kind::integer; }
  [[nodiscard]] constexpr bool is_floating() const { return kind_ == Kind::floating; }
  [[nodiscard]] constexpr bool is_complex() const { return kind_ == Kind::complex; }
  [[nodiscard]] constexpr bool is_symbolic() const { return symbolic_; }

  /// The dtype of a tensor made from this number: bool, int64, the default float or its complex.
  [[nodiscard]] constexpr DType dtype() const {
    switch (kind_) {
      case Kind::boolean: return DType::boolean;
      case Kind::integer: return DType::int64;
      case Kind::floating: return default_dtype;
      case Kind::complex: break;
    }
    return to_complex(default_dtype);
  }

  /// The dtype that holds it exactly.
  [[nodiscard]] constexpr DType exact_dtype() const {
    return is_floating() ? DType::float64 : is_complex() ? DType::complex128 : dtype();
  }

  /// Converts as a cast between tensors does, but throws TypeError rather than drop an imaginary
  /// part. A symbolic number is guarded first.
  template <Element T>
  [[nodiscard]] T to() const {
    if (is_complex()) [[unlikely]] {
      const std::complex value(std::bit_cast<double>(word_), std::bit_cast<double>(imag_word_));
      if (is_floating_or_integer<T> && value.imag() != 0) {
        throw_not_real();
      }
      return convert_element<T>(value);
    }
    const int64_t word = symbolic_ ? detail::sym_guard(word_) : word_;
    return is_floating() ? convert_element<T>(std::bit_cast<double>(word))
                         : convert_element<T>(word);
  }

  /// An integer, kept symbolic if it is. Anything else is converted.
  [[nodiscard]] SymInt to_sym_int() const {
    return symbolic_ && is_integer() ? SymInt::from_word(word_) : to<int64_t>();
  }

  /// A bool, kept symbolic if it is. Anything else is converted.
  [[nodiscard]] SymBool to_sym_bool() const {
    return symbolic_ && is_bool() ? SymBool::from_word(word_) : to<bool>();
  }

  /// Whether this is a plain number equal to `value`. It records no guard, so it suits shortcuts.
  [[nodiscard]] bool is(double value) const {
    return !symbolic_ && to<std::complex<double>>() == value;
  }

  /// Whether `dtype` has room for this number, up to rounding.
  [[nodiscard]] bool fits(DType dtype) const;

  /// The representation: the integer, the double's bits, or the name of an expression.
  [[nodiscard]] constexpr int64_t word() const { return word_; }
  /// The bits of the imaginary part, which are 0 unless it is complex.
  [[nodiscard]] constexpr int64_t imag_word() const { return imag_word_; }
  [[nodiscard]] static constexpr Scalar from_symbolic_word(Kind kind, int64_t word) {
    Scalar result;
    result.word_ = word;
    result.kind_ = kind;
    result.symbolic_ = true;
    return result;
  }

 private:
  template <class T>
  static constexpr bool is_floating_or_integer =
      strata::is_floating(dtype_of<T>) || strata::is_integer(dtype_of<T>);

  [[noreturn]] void throw_not_real() const;

  int64_t word_ = 0;
  int64_t imag_word_ = 0;
  Kind kind_ = Kind::integer;
  bool symbolic_ = false;
};

/// A real number stays as it is.
template <std::same_as<Scalar> T>
[[nodiscard]] T conj(const T& value) {
  return value.is_complex() ? Scalar(std::conj(value.template to<std::complex<double>>())) : value;
}

[[nodiscard]] std::string to_string(const Scalar& value);
[[nodiscard]] std::string to_string(const Scalar& value, const detail::NumberFormat& format);

}  // namespace strata

template <>
struct fmt::formatter<strata::Scalar> : strata::detail::NumberFormatter<strata::Scalar> {};

#pragma GCC visibility pop
