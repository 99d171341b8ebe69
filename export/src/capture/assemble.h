#pragma once

#include <strata/export/program.h>

namespace strata::detail {

/// Finishes a program whose graph comes fresh from the tracer, and whose signature lists that
/// graph's inputs and outputs. Dead calls go, and tensors that the graph holds become inputs. If it
/// is `functional`, the writes at its end become outputs.
void assemble(ExportedProgram& program, bool functional);

}  // namespace strata::detail
