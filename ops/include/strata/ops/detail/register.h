#pragma once

#include <strata/dispatch/library.h>

namespace strata::detail {

/// Defines every built-in operator, with its rules but with no backend's kernels.
void register_operators(Library& aten, Library& strata, Library& quantized);

}  // namespace strata::detail
