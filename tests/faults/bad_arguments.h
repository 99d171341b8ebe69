#pragma once

#include <strata/dispatch/op.h>

#include <vector>

namespace strata {

/// Calls of `op` to start from, most of them valid: its samples in the op database, some guesses
/// from its schema, and some recorded calls if STRATA_CONFORMANCE_DIR names folders of them.
[[nodiscard]] std::vector<Values> plausible_calls(const Op& op);

/// What a damaged or hostile model file might hold in the place of `value`.
[[nodiscard]] std::vector<Value> corruptions_of(const Value& value, const Type& type);

}  // namespace strata
