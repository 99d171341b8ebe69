#pragma once

#include <strata/graph/subgraph.h>

#include <span>

namespace strata::detail {

/// The operands to which a call with these bodies may write, in rising order. They include those
/// that a loop hands to a later step as a carry that is written.
[[nodiscard]] Dims written_operands(std::span<const Subgraph* const> bodies);

/// Throws BodyError if `op` has none.
[[nodiscard]] Op writing_form_of(const Op& op);

}  // namespace strata::detail
