#pragma once

#include <strata/core/tensor_map.h>

#include <map>
#include <span>
#include <string>
#include <vector>

namespace strata::pt2 {

/// For each of a program's `paths` that has one, the name of its tensor in `weights`. That is the
/// path itself, or the path with another prefix, as a module that wraps the model leaves it. One
/// change of prefix serves all: that which finds the most of the `wanted` paths.
/// Throws IoError if two find as many.
[[nodiscard]] std::map<std::string, std::string> match_names(std::span<const std::string> paths,
                                                             std::span<const std::string> wanted,
                                                             const TensorMap& weights);

/// "'a', 'b' and 40 more"
[[nodiscard]] std::string some_of(const std::vector<std::string>& names, size_t most = 6);

}  // namespace strata::pt2
