#pragma once

#include <strata/dispatch/library.h>

namespace strata::detail {

/// Installs the tape as the fallback of the Autograd key.
void register_autograd(Library& lib);

}  // namespace strata::detail
