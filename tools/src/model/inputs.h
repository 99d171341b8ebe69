#pragma once

#include <strata/export/program.h>

#include <string>
#include <vector>

namespace strata::tools {

/// The graph's inputs that the user gives, in flattened order.
[[nodiscard]] std::vector<const Node*> user_inputs(const ExportedProgram& program);

/// "0  input_ids  int64[s0, 16]", a line for each of them.
[[nodiscard]] std::string inputs_table(const ExportedProgram& program);

/// The inputs for a call, from the tensors in `files`, which go by position or by name. Those that
/// export fixed may be left out. Throws ValueError, listing what the program takes, if one is
/// missing or left over.
[[nodiscard]] ValueTree read_inputs(const ExportedProgram& program,
                                    const std::vector<std::string>& files);

/// Inputs of the sizes that the program was exported with: random floats, and ones otherwise.
[[nodiscard]] ValueTree example_inputs(const ExportedProgram& program);

}  // namespace strata::tools
