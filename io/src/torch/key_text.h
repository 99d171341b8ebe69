#pragma once

#include <functional>

#include "torch/pickled_value.h"

namespace strata::detail::pickle {

/// Spells a dict's key, piece by piece: a string or a number as itself, and a tuple or an object
/// made from such values much as Python would. Gives false, perhaps after some pieces, for a key
/// that has no text, such as a tensor.
[[nodiscard]] bool spell_key(const Value& key, const std::function<void(std::string_view)>& write);

}  // namespace strata::detail::pickle
