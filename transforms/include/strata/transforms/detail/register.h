#pragma once

#include <strata/dispatch/library.h>

namespace strata::detail {

/// Has a call throw if a transform's tensor reaches it outside that transform.
void register_transforms(Library& lib);

}  // namespace strata::detail
