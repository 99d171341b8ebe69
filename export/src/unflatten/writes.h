#pragma once

#include <map>
#include <string>

#include "unflatten/program_index.h"

namespace strata::detail {

/// The preserved calls that assign to a buffer but leave the write to a caller, with its path.
using DeferredWrites = std::map<const CallSignature*, std::string>;

/// Edits the graph so that it reads each parameter and buffer through one input, and writes in
/// place where it gave a mutation as an output. The signature is left as it was.
[[nodiscard]] DeferredWrites restore_writes(ExportedProgram& program, const ProgramIndex& index);

}  // namespace strata::detail
