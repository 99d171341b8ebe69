#pragma once

#include <strata/core/error.h>
#include <strata/export/program.h>

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A file calls operators that are not defined here.
class UnsupportedOperatorsError : public IoError {
 public:
  UnsupportedOperatorsError(std::string message, std::vector<std::string> names,
                            std::vector<std::string> custom_names = {})
      : IoError(std::move(message)),
        operators(std::move(names)),
        custom_operators(std::move(custom_names)) {}

  /// All of them, sorted: "aten::special_airy_ai", "demo::cube".
  std::vector<std::string> operators;
  /// Those that are not PyTorch's, and so are for a `Library` or a plugin to define.
  std::vector<std::string> custom_operators;
};

struct ProgramOptions {
  /// Which program of an archive that has several.
  std::string name = {};
  /// Maps the file's tensors rather than read them, as `LoadOptions` describes.
  bool memory_map = false;
  /// Tensors in the place of the file's, or for a graph that was exported on the meta device. Their
  /// names may have another prefix than the program's paths, and a tied one needs only one name.
  /// The program shares their memory, unless it needs another floating dtype or layout.
  TensorMap weights = {};
  /// Otherwise a weight for which the program has no place is an error.
  bool allows_unused_weights = false;
};

/// The program in a `.pt2` file from `torch.export.save` or `save_program`, with its tensors on the
/// CPU. Nothing in the file is run. Custom operators must be defined first.
/// Throws IoError if the file is missing, damaged or of another kind, or needs what Strata lacks;
/// and if a weight is missing or has another shape.
///
///     ExportedProgram model = load_program("resnet.pt2");
///     Tensor logits = model(images);
///     ExportedProgram llama = load_program("graph.pt2", {.weights = load_tensors("llama/")});
[[nodiscard]] ExportedProgram load_program(const std::string& path, ProgramOptions options = {});

/// The same for a file's bytes. The tensors are copied out, so `bytes` may then go.
/// Throws ValueError for `memory_map`.
[[nodiscard]] ExportedProgram load_program(std::span<const std::byte> bytes,
                                           ProgramOptions options = {});

/// The names of the programs in an archive, sorted. That of `torch.export.save` is "model".
[[nodiscard]] std::vector<std::string> program_names(const std::string& path);
[[nodiscard]] std::vector<std::string> program_names(std::span<const std::byte> bytes);

/// Writes a `.pt2` file, which `torch.export.load` reads too. Throws IoError, also for a program
/// that is beyond the limits of `load_program`, and then leaves an existing file as it was.
void save_program(const ExportedProgram& program, const std::string& path);

namespace detail {

/// `load_program` for a caller that runs it only on fakes. If it is given no weights, the tensors
/// for which the file has no data stay without.
[[nodiscard]] ExportedProgram load_program_for_fakes(const std::string& path,
                                                     ProgramOptions options);

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
