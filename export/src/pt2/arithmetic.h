#pragma once

#include <strata/core/detail/formula.h>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

// Python's arithmetic, which a file writes as nodes, as SymPy's constructors and as source text.
// A function has the name that Python, PyTorch or SymPy gives it. Nothing here records a guard.
namespace strata::pt2 {

using detail::Formula;

/// Nothing if there is no such function, or if the formula would be too large or too deep.
[[nodiscard]] std::optional<Formula> formula_for(std::string_view function,
                                                 std::vector<Formula> operands);

/// The value in a `SymInt`'s or `SymBool`'s own arithmetic, which an environment can reason about.
/// Nothing if it cannot be expressed so. Exported for the fuzzer.
[[nodiscard, gnu::visibility("default")]] std::optional<Scalar> fold(const Formula& formula);
[[nodiscard]] std::optional<Scalar> fold(std::string_view function, std::span<const Scalar> args);

/// `fold`, or else the value of a formula. Nothing if that is too large, or needs a float from
/// data.
[[nodiscard]] std::optional<Scalar> compute(std::string_view function,
                                            std::span<const Scalar> args);

/// What is true for just the sizes that make `guard` true in Python.
[[nodiscard]] SymBool condition_of(const Formula& guard);

}  // namespace strata::pt2
