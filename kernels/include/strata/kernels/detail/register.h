#pragma once

#include <strata/dispatch/library.h>

namespace strata::detail {

/// Gives the built-in operators their CPU kernels.
void register_cpu_kernels(Library& lib);

/// The CPU kernel of `op` if it is still the built-in one, and otherwise null.
[[nodiscard]] const Kernel* builtin_kernel(const Op& op);

}  // namespace strata::detail
