#pragma once

#include <strata/export/program.h>

#include <string>

namespace strata::tools {

/// An SVG drawing of the graph: a row for each call in the order in which they run, within a box
/// for each call of a module. Values that skip rows run down the right side. Weights are left out.
[[nodiscard]] std::string picture_of(const ExportedProgram& program);

}  // namespace strata::tools
