#pragma once

#include <strata/core/scalar.h>

#include <functional>
#include <optional>
#include <string_view>

namespace strata::pt2 {

/// Gives the value of a symbol, "s0", or of a part of an input, "L['x'].size()[0]".
using Lookup = std::function<std::optional<Scalar>(std::string_view name)>;

/// The integer or condition that `text` spells, in SymPy's constructor notation or as Python's
/// infix arithmetic. Nothing if it is neither, is too large or too deep, or has an unknown name.
[[nodiscard]] std::optional<Scalar> parse_expression(std::string_view text, const Lookup& lookup);

/// "s0" for "Symbol('s0', integer=True)". Any other text is its own name.
[[nodiscard]] std::string_view expression_name(std::string_view text);

}  // namespace strata::pt2
