#pragma once

namespace strata::detail {

/// Up to this many multiplications, calling oneDNN and starting its threads cost more than they
/// save.
inline constexpr double small_product = 64 * 64 * 64;

}  // namespace strata::detail
