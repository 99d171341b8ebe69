#pragma once

#include "builtin.h"

namespace strata {

/// How many int4 codes share a scale.
inline constexpr int64_t codes_per_group = 32;

void define_narrow_ops(Builtins& libs);

}  // namespace strata
