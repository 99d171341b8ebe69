#pragma once

#include <strata/export/program.h>

#include <set>
#include <string>

#include "json.h"
#include "missing_operators.h"

namespace strata::pt2 {

/// All of a program but its tensors. If it calls operators that are not defined, it is empty, and
/// `unsupported` has them. It has no inputs for the tensors `left_out`, which no node may read.
[[nodiscard]] ExportedProgram read_program(Json json, MissingOperators& unsupported,
                                           const std::set<std::string>& left_out = {});

}  // namespace strata::pt2
