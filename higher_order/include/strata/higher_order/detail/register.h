#pragma once

#include <strata/dispatch/library.h>

namespace strata::detail {

/// Defines the operators of the `higher_order` namespace.
void register_higher_order(Library& lib);

}  // namespace strata::detail
