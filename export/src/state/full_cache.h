#pragma once

#include <strata/export/program.h>

namespace strata::detail {

/// For a run on the user's `inputs` that has thrown IndexError: throws CacheFullError instead, if
/// the run would write past the end of the program's state.
void explain_full_cache(const ExportedProgram& program, Arguments inputs);

}  // namespace strata::detail
