#pragma once

#include "builtin.h"

namespace strata {

/// How many int4 codes share a scale.
inline constexpr int64_t codes_per_group = 32;

[[nodiscard]] constexpr int64_t groups_in(int64_t columns) {
  return (columns + codes_per_group - 1) / codes_per_group;
}

void define_narrow_ops(Builtins& libs);

}  // namespace strata
