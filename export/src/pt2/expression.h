#pragma once

#include <strata/core/detail/formula.h>

#include <functional>
#include <optional>
#include <string_view>

namespace strata::pt2 {

/// Gives the value of a symbol, "s0", or of a part of an input, "L['x'].size()[0]".
using Lookup = std::function<std::optional<Scalar>(std::string_view name)>;

/// What `text` spells, in SymPy's constructor notation or as Python's source. Nothing if it is
/// neither, is too large or too deep, or has an unknown name. Exported for the fuzzer.
[[nodiscard, gnu::visibility("default")]] std::optional<detail::Formula> parse_formula(
    std::string_view text, const Lookup& lookup);

/// The same, if it is an integer or a condition in a `SymInt`'s own arithmetic.
[[nodiscard]] std::optional<Scalar> parse_expression(std::string_view text, const Lookup& lookup);

/// The length of the subscript that `text` starts with, such as "['a]b']".
[[nodiscard]] size_t subscript_length(std::string_view text);

/// "s0" for "Symbol('s0', integer=True)". Any other text is its own name.
[[nodiscard]] std::string_view expression_name(std::string_view text);

}  // namespace strata::pt2
