#pragma once

#include <strata/dispatch/library.h>

namespace strata::cpu {

void register_narrow_kernels(Library& lib);

}  // namespace strata::cpu
