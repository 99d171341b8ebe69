#pragma once

#include <strata/dispatch/op.h>

// Strata's own kernels promise more than their schemas say, such as reading every argument before
// they write. Whatever relies on that asks here whether a user has replaced the kernel.
namespace strata::detail {

/// Takes the CPU kernels that are registered now to be the built-in ones.
void mark_builtin_kernels();

/// The CPU kernel of `op` if it is still the built-in one, and otherwise null.
[[nodiscard]] const Kernel* builtin_kernel(const Op& op);

/// Whether what runs `op` on the CPU is built in, be it a CPU kernel or a default kernel.
[[nodiscard]] bool runs_builtin_code(const Op& op);

}  // namespace strata::detail
