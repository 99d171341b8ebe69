#pragma once

#include <strata/export/program.h>

#include <map>
#include <string>

#include "json.h"

namespace strata::pt2 {

/// All of a program but its tensors. If it calls operators that are not defined, it is empty, and
/// `unsupported` has the number of calls of each.
[[nodiscard]] ExportedProgram read_program(Json json, std::map<std::string, int64_t>& unsupported);

}  // namespace strata::pt2
