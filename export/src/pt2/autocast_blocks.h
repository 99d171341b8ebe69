#pragma once

#include <strata/export/program.h>

namespace strata::pt2 {

/// Mends what the dtypes and blocks in a file get wrong or leave out about autocast.
void complete_autocast(ExportedProgram& program);

}  // namespace strata::pt2
