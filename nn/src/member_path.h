#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace strata::nn {

/// "a.b" for "a" and "b", and the other alone if one is empty.
[[nodiscard]] inline std::string join_path(std::string_view parent, std::string_view name) {
  return fmt::format("{}{}{}", parent, parent.empty() || name.empty() ? "" : ".", name);
}

}  // namespace strata::nn
