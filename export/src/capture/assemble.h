#pragma once

#include <strata/export/program.h>

#include <span>

namespace strata::detail {

/// Finishes a program whose graph comes fresh from the tracer, and whose signature lists that
/// graph's inputs and outputs. Dead calls go, and tensors that the graph holds become inputs. If it
/// is `functional`, the writes at its end become outputs. The outputs beyond the signature's are
/// the new values of the inputs at the positions in `assigned`.
void assemble(ExportedProgram& program, bool functional, std::span<const size_t> assigned);

}  // namespace strata::detail
