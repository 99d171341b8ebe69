#pragma once

// Special functions that the C library lacks.
namespace strata::cpu {

[[nodiscard]] double erfinv(double y);

/// `order` is a whole number from 0 on.
[[nodiscard]] double polygamma(double order, double x);

}  // namespace strata::cpu
