#pragma once

#include <strata/core/scalar.h>

#include <cstdint>
#include <limits>

#pragma GCC visibility push(default)

namespace strata {

/// How two values join in a reduction or a scatter. Each is associative and commutative but for
/// rounding. Integer sums and products wrap, and an extreme is NaN if either value is.
enum class Combine : uint8_t { add, multiply, max, min };

/// The value that leaves any other as it is.
template <class T>
[[nodiscard]] constexpr T identity_of(Combine how) {
  using Limits = std::numeric_limits<T>;
  if (how == Combine::add || how == Combine::multiply) {
    return static_cast<T>(how == Combine::multiply);
  }
  if constexpr (Limits::has_infinity) {
    return how == Combine::max ? -Limits::infinity() : Limits::infinity();
  } else {
    return how == Combine::max ? Limits::min() : Limits::max();
  }
}

[[nodiscard]] Scalar identity_of(Combine how, DType dtype);

}  // namespace strata

#pragma GCC visibility pop
