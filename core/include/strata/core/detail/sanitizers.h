#pragma once

#pragma GCC visibility push(default)

namespace strata::detail {

// Clang says which sanitizers are on through `__has_feature`, and GCC through macros.
#ifdef __has_feature
inline constexpr bool has_address_sanitizer = __has_feature(address_sanitizer);
inline constexpr bool has_thread_sanitizer = __has_feature(thread_sanitizer);
#elif defined(__SANITIZE_ADDRESS__)
inline constexpr bool has_address_sanitizer = true;
inline constexpr bool has_thread_sanitizer = false;
#elif defined(__SANITIZE_THREAD__)
inline constexpr bool has_address_sanitizer = false;
inline constexpr bool has_thread_sanitizer = true;
#else
inline constexpr bool has_address_sanitizer = false;
inline constexpr bool has_thread_sanitizer = false;
#endif

}  // namespace strata::detail

#pragma GCC visibility pop
