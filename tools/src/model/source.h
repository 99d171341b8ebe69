#pragma once

#include <string>
#include <vector>

namespace strata {
struct ExportedProgram;
}

namespace strata::tools {

/// Where a model comes from, as the command line says.
struct ModelSource {
  std::string path;
  std::string program;
  bool memory_map = false;
  std::vector<std::string> checkpoints;
  bool allows_unused = false;
};

/// Throws IoError.
[[nodiscard]] ExportedProgram load_model(const ModelSource& source);

/// The same, but one that was exported on the meta device needs no checkpoint.
[[nodiscard]] ExportedProgram load_model_for_fakes(const ModelSource& source);

}  // namespace strata::tools
