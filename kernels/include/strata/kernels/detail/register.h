#pragma once

#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/dispatch/library.h>

namespace strata::detail {

/// Gives the built-in operators their CPU kernels, which `builtin_kernel` then knows.
void register_cpu_kernels(Library& lib);

}  // namespace strata::detail
