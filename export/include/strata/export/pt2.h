#pragma once

#include <strata/core/error.h>
#include <strata/export/program.h>

#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A file calls operators that are not defined here.
class UnsupportedOperatorsError : public IoError {
 public:
  UnsupportedOperatorsError(std::string message, std::vector<std::string> names)
      : IoError(std::move(message)), operators(std::move(names)) {}

  /// All of them, sorted: "aten::fft_rfft", "demo::cube".
  std::vector<std::string> operators;
};

/// The program in a `.pt2` file from `torch.export.save` or `save_program`, with its tensors on the
/// CPU. Nothing in the file is run. Custom operators must be defined first.
/// Throws IoError if the file is missing, damaged or of another kind, or needs what Strata lacks.
///
///     ExportedProgram model = load_program("resnet.pt2");
///     Tensor logits = model(images);
[[nodiscard]] ExportedProgram load_program(const std::string& path);

/// Writes a `.pt2` file, which `torch.export.load` reads too. Throws IoError, also for a program
/// that is beyond the limits of `load_program`, and then leaves an existing file as it was.
void save_program(const ExportedProgram& program, const std::string& path);

}  // namespace strata

#pragma GCC visibility pop
