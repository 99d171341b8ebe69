#pragma once

#include <string>

namespace strata::tools {

/// The text of docs/operators.md: the built-in operators, by family.
[[nodiscard]] std::string operator_manual();

}  // namespace strata::tools
