#pragma once

#include "unflatten/program_index.h"

namespace strata::detail {

/// Edits the graph so that it reads each parameter and buffer through one input, and writes in
/// place where it gave a mutation as an output. The signature is left as it was.
void restore_writes(ExportedProgram& program, const ProgramIndex& index);

}  // namespace strata::detail
