#pragma once

#include <strata/dispatch/library.h>

namespace strata::cpu {

void register_linalg_kernels(Library& lib);

}  // namespace strata::cpu
