#pragma once

#include <strata/export/program.h>

#include <functional>
#include <span>
#include <vector>

#include "precision/conversion.h"

namespace strata::detail {

/// Where a caller's trees meet a graph.
struct Boundary {
  enum class Checks : uint8_t { none, constants, all };

  /// Gives the leaves of the outputs for those of the inputs.
  using Run = std::function<Values(Values, Bindings&)>;

  /// The leaves of `given`, in the graph's order. Throws GuardError for another structure.
  [[nodiscard]] Values leaves_of(const ValueTree& given) const;

  /// Checks `args`, binds their symbols, brings them into the layouts that the graph expects, and
  /// runs it. `written_state` are the tensors beside them that the run changes.
  [[nodiscard]] Values pass(Values args, const Run& run, std::span<const Tensor> written_state,
                            const std::optional<Conversion>& conversion) const;

  /// Tells what is done with the arguments, which go to its inputs from `first_input` on.
  Graph graph;
  size_t first_input = 0;
  /// The structure of the inputs.
  ValueTree inputs;
  /// The leaves whose final values a functional graph gives.
  std::vector<size_t> written = {};
  Checks checks = Checks::all;
};

/// That of the root of `program`.
[[nodiscard]] Boundary boundary_of(const ExportedProgram& program);

/// One for each leaf of a call's inputs: "args[0]", "kwargs['mask']".
[[nodiscard]] std::vector<std::string> input_paths(const ValueTree& inputs);

/// What a graph calls the input at `path`: "args_0", "mask".
[[nodiscard]] std::string input_name(std::string_view path);

/// Binds what symbols it can, and minds no mismatch.
void bind_loosely(const ResultSpec& example, const Value& given, Bindings& bindings);

}  // namespace strata::detail
