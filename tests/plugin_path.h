#pragma once

#include <filesystem>
#include <string>

namespace strata {

/// The file of the CMake target `<name>_plugin`, which lies in lib/ beside this program's bin/.
inline std::string plugin_path(const std::string& name) {
  const std::filesystem::path build =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  return build / "lib" / ("lib" + name + "_plugin.so");
}

}  // namespace strata
