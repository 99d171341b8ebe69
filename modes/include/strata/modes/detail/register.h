#pragma once

#include <strata/dispatch/library.h>

// What happens to a mode's tensors when the mode itself is not active.
namespace strata::detail {

void register_fake(Library& lib);
void register_transforms(Library& lib);

}  // namespace strata::detail
