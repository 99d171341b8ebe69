#pragma once

#include <strata/dispatch/module_scope.h>

#include <string>
#include <vector>

namespace strata::detail {

/// The path of the root, then that of each module on the way to the innermost of `modules`. A
/// container that is never called is among them. Empty outside any module.
[[nodiscard]] inline std::vector<std::string> paths_down_to(const ModuleStack& modules) {
  if (modules.empty()) {
    return {};
  }
  std::vector<std::string> paths(1);
  const std::string& path = modules.back().path;
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end == path.size() || path[end] == '.') {
      paths.push_back(path.substr(0, end));
    }
  }
  return paths;
}

}  // namespace strata::detail
