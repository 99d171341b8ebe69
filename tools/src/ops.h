#pragma once

#include <strata/dispatch/op.h>

#include <string>
#include <string_view>
#include <vector>

namespace strata::tools {

/// Every operator's schema, one a line.
[[nodiscard]] std::string list_ops();

/// The operators that `name` fits. It may leave out the namespace, the overload or both. Throws
/// ValueError, suggesting near names, if it fits none.
[[nodiscard]] std::vector<Op> find_ops(std::string_view name);

/// The schema, tags, rules and kernels of each of `find_ops(name)`.
[[nodiscard]] std::string describe_ops(std::string_view name);

}  // namespace strata::tools
