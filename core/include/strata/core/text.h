#pragma once

#include <fmt/format.h>

#include <concepts>
#include <iosfwd>
#include <string>
#include <string_view>

// A Strata type prints by having a `to_string` overload. Streams then take it as it is, and fmt
// does once its formatter derives from `TextFormatter`.
namespace strata {

namespace detail {

template <class T>
struct TextFormatter : fmt::formatter<std::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(to_string(value), context);
  }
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
