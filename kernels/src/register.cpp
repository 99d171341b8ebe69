#include "register.h"

#include <strata/kernels/detail/register.h>

#include "cpu/instruction_set.h"

namespace strata {

void detail::register_cpu_kernels([[maybe_unused]] Library& lib) {
  cpu::apply_instruction_set_limit();
  // Pointwise.

  // Reductions, indexing, copies and random numbers.

  // Layers.

  mark_builtin_kernels();
}

}  // namespace strata
