#pragma once

#include <strata/core/error.h>
#include <strata_c/strata.h>

#include <string_view>

namespace strata::capi {

/// Keeps the message of the exception that is being handled, and gives its status.
[[nodiscard]] StrataStatus report_failure(const char* function) noexcept;

/// The body of each function that C calls.
template <class Body>
[[nodiscard]] StrataStatus guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return STRATA_OK;
  } catch (...) {
    return report_failure(function);
  }
}

template <class T>
T* non_null(T* pointer, std::string_view name) {
  if (pointer == nullptr) {
    throw ValueError("argument '{}' is null", name);
  }
  return pointer;
}

/// The place for a result, cleared so that a failure leaves nothing there.
template <class T>
[[nodiscard]] T& result_place(T* place, std::string_view name) {
  return *non_null(place, name) = T();
}

}  // namespace strata::capi
