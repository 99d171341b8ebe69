#pragma once

#include <strata/export/pt2.h>

#include <functional>
#include <set>
#include <string>

namespace strata::pt2 {

/// Puts the weights of `options` in the places of the program's tensors, and empties them.
/// `lacks_data` tells the tensors for which the file has no values. Gives the paths of those that
/// still have none, and which the graph never reads. Throws IoError if it reads one.
[[nodiscard]] std::set<std::string> give_weights(
    ExportedProgram& program, ProgramOptions& options,
    const std::function<bool(const Tensor&)>& lacks_data);

}  // namespace strata::pt2
