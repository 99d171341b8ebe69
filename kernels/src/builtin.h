#pragma once

#include <strata/dispatch/library.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace strata {

/// A string literal as a template argument.
template <size_t N>
struct OpName {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays)
  consteval OpName(const char (&literal)[N]) { std::copy_n(literal, N, text.begin()); }
  [[nodiscard]] constexpr std::string_view view() const { return {text.data(), N - 1}; }

  std::array<char, N> text{};
};

/// Calls a built-in operator, which is looked up and checked against these types on first use. The
/// call stays unboxed where they are the kernel's own types.
template <OpName Name, class R = Tensor, class... Args>
R call(const Args&... args) {
  static const TypedOp<R(Args...)> op(get_op(Name.view()));
  return op(args...);
}

/// The two namespaces of the built-in operators.
struct Builtins {
  Library aten{"aten"};
  /// Primitives that ATen has no name for.
  Library strata{"strata"};
};

}  // namespace strata
