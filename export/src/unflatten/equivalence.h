#pragma once

#include <string>

#include "unflatten/routine.h"

namespace strata::detail {

/// Equal for two routines of a module if either can run in the place of the other: they have the
/// same steps and constants, whatever their nodes are called and whatever sizes they saw.
[[nodiscard]] std::string equivalence_key(const Routine& routine);

/// Adds the specs of an equivalent routine to the `other_calls` of `kept`, if they differ.
void note_other_call(const Routine& kept, const Routine& other);

}  // namespace strata::detail
