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

// A Strata type prints by having a `to_string` overload. Streams then take it as it is, and fmt
// does once its formatter derives from `TextFormatter`.
namespace strata {

namespace detail {

// Out of line, since each file that printed anything would otherwise compile them again.
using StringFormatter = fmt::formatter<fmt::string_view>;
const char* parse_text_format(StringFormatter& formatter, fmt::format_parse_context& context);
fmt::appender format_text(const StringFormatter& formatter, std::string_view text,
                          fmt::format_context& context);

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

}  // namespace detail

template <class Traits, class T>
  requires(!std::is_arithmetic_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T> &&
           std::derived_from<fmt::formatter<T>, detail::TextFormatter<T>>)
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const T& value) {
  return out << to_string(value);
}

}  // namespace strata
