#pragma once

#include <strata/dispatch/library.h>

namespace strata {
class Op;
}

namespace strata::detail {

class Kernel;

/// Defines every built-in operator, for the life of the process.
void register_operators(Library& aten, Library& strata);

/// The CPU kernel of `op` if it is still the built-in one, and otherwise null.
[[nodiscard]] const Kernel* builtin_kernel(const Op& op);

}  // namespace strata::detail
