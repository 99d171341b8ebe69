#pragma once

#include <strata/kernels/detail/fused_loop.h>

namespace strata::cpu {

/// A fused body that has no axes, and so no reductions, as instructions on single numbers.
[[nodiscard]] detail::TaskPtr make_scalar_program(detail::FusedBody body, size_t operands,
                                                  std::span<const Scalar> numbers);

}  // namespace strata::cpu
