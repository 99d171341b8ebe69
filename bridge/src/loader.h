#pragma once

#include <string>
#include <vector>

namespace strata::bridge {

/// Loads an extension, for good, and gives the full names of the operators that it registered with
/// libtorch. Throws PluginError.
[[nodiscard]] std::vector<std::string> load_extension(const std::string& file);

/// The same for a namespace that is registered already.
[[nodiscard]] std::vector<std::string> find_namespace(std::string_view name_space);

}  // namespace strata::bridge
