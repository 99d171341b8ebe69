#pragma once

#include <numbers>

// What the derivatives of GELU and its loops must agree on.
namespace strata::detail {

/// The standard normal density at 0.
inline constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// The tanh form of GELU is x * sigmoid(gelu_linear * x + gelu_cubic * x^3).
inline constexpr double gelu_linear = 4 * normal_peak;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;
/// Further from 0 than this, both forms are straight to the last bit, and powers of x only
/// overflow.
inline constexpr double gelu_reach = 40;

}  // namespace strata::detail
