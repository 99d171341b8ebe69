#pragma once

#include <strata/export/program.h>

namespace strata::pt2 {

/// Throws IoError if the program's 4-bit weights were evidently packed in another layout than
/// `int4_layout()`. A file does not say which it has, but its codes often show it.
void check_int4_layout(const ExportedProgram& program);

}  // namespace strata::pt2
