#pragma once

namespace strata::detail {

/// Defines the operators of the `higher_order` namespace.
void register_higher_order();

}  // namespace strata::detail
