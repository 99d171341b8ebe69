#pragma once

namespace strata::detail {

/// Defines every built-in operator, for the life of the process.
void register_operators();

}  // namespace strata::detail
