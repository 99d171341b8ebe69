#pragma once

#include <strata/core/version.h>

// The lightest header that has fmt::format. For fmt::join, include <fmt/ranges.h>.
#if __has_include(<fmt/base.h>)
#include <fmt/format.h>
#else
#include <fmt/core.h>
#endif

#include <concepts>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

// A Strata type prints by having a `to_string` overload. Streams then take it as it is, and fmt
// does once its formatter derives from `TextFormatter`.
namespace strata {

namespace detail {

// Out of line, since each file that printed anything would otherwise compile them again.
using StringFormatter = fmt::formatter<fmt::string_view>;
const char* parse_text_format(StringFormatter& formatter, fmt::format_parse_context& context);
fmt::appender format_text(const StringFormatter& formatter, std::string_view text,
                          fmt::format_context& context);

[[noreturn]] void refuse_number_format();

template <class T>
class TextFormatter {
 public:
  template <class Context>
  constexpr const char* parse(Context& context) {
    if (std::is_constant_evaluated()) {
      return formatter_.parse(context);
    }
    return parse_text_format(formatter_, context);
  }

  fmt::appender format(const T& value, fmt::format_context& context) const {
    return format_text(formatter_, to_string(value), context);
  }

 private:
  StringFormatter formatter_;
};

/// How floating numbers are printed: "[width].precision[e|f|g]".
struct NumberFormat {
  int width = 0;
  /// Negative if the format gave none.
  int precision = -1;
  /// Zero to have it chosen by the numbers' magnitudes.
  char notation = 0;
};

/// Takes a precision as the digits of the numbers, where that of a text would cut it short.
template <class T>
class NumberFormatter : public TextFormatter<T> {
 public:
  template <class Context>
  constexpr const char* parse(Context& context) {
    const char* at = context.begin();
    const auto next_is = [&](std::string_view choices) {
      return at != context.end() && choices.find(*at) != std::string_view::npos;
    };
    const auto number = [&] {
      int value = 0;
      for (int digits = 0; digits < 3 && next_is("0123456789"); ++digits) {
        value = (10 * value) + (*at++ - '0');
      }
      return value;
    };
    const int width = number();
    if (next_is(".") && at + 1 != context.end() && at[1] >= '0' && at[1] <= '9') {
      ++at;
      numbers_ = {.width = width, .precision = number()};
      numbers_.notation = next_is("efg") ? *at++ : char{0};
      return at;
    }
    const char* const end = TextFormatter<T>::parse(context);
    // A dot in the first place is a fill.
    if (const std::string_view spec(context.begin(), end);
        spec.find('.', 1) != std::string_view::npos || spec.starts_with(".{")) {
      refuse_number_format();
    }
    return end;
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): fmt calls it by this type.
  fmt::appender format(const T& value, fmt::format_context& context) const {
    return numbers_.precision < 0 ? TextFormatter<T>::format(value, context)
                                  : format_text({}, to_string(value, numbers_), context);
  }

 private:
  NumberFormat numbers_;
};

}  // namespace detail

template <class Traits, class T>
  requires(!std::is_arithmetic_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T> &&
           std::derived_from<fmt::formatter<T>, detail::TextFormatter<T>>)
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const T& value) {
  return out << to_string(value);
}

}  // namespace strata

#pragma GCC visibility pop
