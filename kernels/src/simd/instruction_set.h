#pragma once

namespace strata::cpu {

/// Holds the vector loops to the instruction set that STRATA_MAX_ISA names, if it is set.
void apply_instruction_set_limit();

}  // namespace strata::cpu
