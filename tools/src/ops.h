#pragma once

#include <string>
#include <string_view>

namespace strata::tools {

/// Every operator's schema, one a line.
[[nodiscard]] std::string list_ops();

/// The schema, tags, rules and kernels of each operator that `name` fits. It may leave out the
/// namespace, the overload or both. Throws ValueError, suggesting near names, if it fits none.
[[nodiscard]] std::string describe_ops(std::string_view name);

}  // namespace strata::tools
