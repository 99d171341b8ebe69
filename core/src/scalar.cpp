#include <strata/core/scalar.h>

#include <cmath>
#include <limits>

namespace strata {

bool Scalar::fits(DType dtype) const {
  if (symbolic_ || is_bool() || dtype == DType::boolean) {
    return true;
  }
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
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
  const std::string notation =
      fmt::format("{{:.{}{}}}", format.precision, format.notation != 0 ? format.notation : 'g');
  const bool has_digits = value.is_floating() && !value.is_symbolic();
  return fmt::format(
      "{:>{}}",
      has_digits ? fmt::format(fmt::runtime(notation), value.to<double>()) : to_string(value),
      std::max(format.width, 1));
}

}  // namespace strata
