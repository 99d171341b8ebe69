#pragma once

#include <strata/core/scalar.h>

#include <optional>
#include <span>
#include <string_view>

// Python's arithmetic, which a file writes as nodes, as SymPy's constructors and as source text.
namespace strata::pt2 {

/// What `function` gives for integers or bools, as an expression. It has the name that Python's
/// `operator` module or SymPy gives it. Nothing if that cannot be expressed. Records no guard.
[[nodiscard]] std::optional<Scalar> fold(std::string_view function, std::span<const Scalar> args);

}  // namespace strata::pt2
