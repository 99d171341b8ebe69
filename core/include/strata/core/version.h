#pragma once

#pragma GCC visibility push(default)

#if __cplusplus < 202002L
#error "Strata needs C++20: compile with -std=c++20 or later"
#endif

/// The version of these headers. The build reads it from here.
#define STRATA_VERSION "0.1.0"

namespace strata {

/// The version of the library that the program runs with.
[[nodiscard]] const char* version();

}  // namespace strata

#pragma GCC visibility pop
