#pragma once

#include <strata/core/text.h>

#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Where a call was written. As a defaulted parameter it names the caller's line.
struct SourceLocation {
  // Builtins rather than std::source_location, which older Clang lacks.
  // NOLINTNEXTLINE(google-explicit-constructor): lets `= {}` capture the caller.
  constexpr SourceLocation(const char* file_name = __builtin_FILE(),
                           int line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}

  const char* file;
  int line;
};

[[nodiscard]] std::string to_string(const SourceLocation& location);

}  // namespace strata

template <>
struct fmt::formatter<strata::SourceLocation>
    : strata::detail::TextFormatter<strata::SourceLocation> {};

#pragma GCC visibility pop
