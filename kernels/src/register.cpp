#include <strata/kernels/detail/register.h>

#include "builtin.h"

namespace strata {

// One for each file in ops/.

void detail::register_operators() {
  Builtins libs;
  std::move(libs.aten).release();
  std::move(libs.strata).release();
}

}  // namespace strata
