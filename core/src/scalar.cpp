#include <strata/core/detail/stored_elements.h>
#include <strata/core/error.h>
#include <strata/core/scalar.h>

#include <cmath>
#include <limits>

namespace strata {

void Scalar::throw_not_real() const {
  throw TypeError("the number {} has an imaginary part, but a real one is needed here", *this);
}

bool Scalar::fits(DType dtype) const {
  if (symbolic_ || is_bool() || dtype == DType::boolean) {
    return true;
  }
  if (is_complex()) {
    const auto value = to<std::complex<double>>();
    return Scalar(value.real()).fits(dtype) &&
           (strata::is_complex(dtype) ? Scalar(value.imag()).fits(dtype) : value.imag() == 0);
  }
  if (is_storage_dtype(dtype)) {
    return detail::fits_float8(to<double>(), dtype);
  }
  return visit_dtype(to_real(dtype), [&]<class T>(std::type_identity<T>) {
    const auto value = to<double>();
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (is_integer()) {
        return word_ >= Limits::min() && word_ <= Limits::max();
      }
      return std::trunc(value) >= Limits::min() && value < std::ldexp(1.0, Limits::digits);
    } else {
      return !std::isfinite(value) || std::isfinite(convert_element<double>(to<T>()));
    }
  });
}

std::string to_string(const Scalar& value) {
  if (value.is_symbolic()) {
    return detail::sym_text(value.word());
  }
  if (value.is_complex()) {
    const auto number = value.to<std::complex<double>>();
    return fmt::format("{}{:+}j", number.real(), number.imag());
  }
  if (value.is_bool()) {
    return to_string(value.to_sym_bool());
  }
  if (value.is_integer()) {
    return std::to_string(value.to<int64_t>());
  }
  const std::string text = fmt::format("{}", value.to<double>());
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string to_string(const Scalar& value, const detail::NumberFormat& format) {
  const auto with_digits = [&](double number, std::string_view sign) {
    return fmt::format(fmt::runtime(fmt::format("{{:{}.{}{}}}", sign, format.precision,
                                                format.notation != 0 ? format.notation : 'g')),
                       number);
  };
  std::string text = to_string(value);
  if (is_inexact(value.dtype()) && !value.is_symbolic()) {
    const auto number = value.to<std::complex<double>>();
    text = with_digits(number.real(), "");
    text += value.is_complex() ? with_digits(number.imag(), "+") + 'j' : "";
  }
  return fmt::format("{:>{}}", text, std::max(format.width, 1));
}

}  // namespace strata
