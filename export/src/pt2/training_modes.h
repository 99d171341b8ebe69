#pragma once

#include <strata/export/program.h>

#include "json.h"

// The modes of modules in files. Strata records them. PyTorch does not, and nor did release 0.1.0,
// so there they are worked out from the calls.
namespace strata::pt2 {

/// The key under which a module's entry holds what `write_mode` gives.
inline constexpr std::string_view mode_key = "strata_mode";

[[nodiscard]] Json write_mode(const TrainingMode& mode);

/// Fills in the modes of `program`, which was read from `file`.
void read_modes(const Json& file, ExportedProgram& program);

}  // namespace strata::pt2
