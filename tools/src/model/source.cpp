#include "model/source.h"

#include <strata/export/pt2.h>
#include <strata/io/tensor_files.h>

namespace strata::tools {
namespace {

using ProgramLoader = ExportedProgram (*)(const std::string& path, ProgramOptions options);

ExportedProgram load_with(ProgramLoader load, const ModelSource& source) {
  ProgramOptions options{.name = source.program,
                         .memory_map = source.memory_map,
                         .allows_unused_weights = source.allows_unused};
  for (const std::string& path : source.checkpoints) {
    TensorMap tensors = load_tensors(path, {.memory_map = source.memory_map});
    if (tensors.empty()) {
      throw IoError("the checkpoint '{}' holds no tensors", path);
    }
    options.weights.merge(tensors);
    if (!tensors.empty()) {
      throw IoError("the checkpoint '{}' has {:?}, and so does an earlier one", path,
                    tensors.begin()->first);
    }
  }
  try {
    return load(source.path, std::move(options));
  } catch (const UnsupportedOperatorsError& error) {
    if (error.custom_operators.empty()) {
      throw;
    }
    throw IoError("{}\n--load LIB loads a plugin or a PyTorch extension", error.what());
  }
}

}  // namespace

ExportedProgram load_model(const ModelSource& source) { return load_with(load_program, source); }

ExportedProgram load_model_for_fakes(const ModelSource& source) {
  return load_with(detail::load_program_for_fakes, source);
}

}  // namespace strata::tools
