#pragma once

#include "builtin.h"

namespace strata {

void define_printing_ops(Builtins& libs);

}  // namespace strata
