#pragma once

#include <string_view>

#include "problem.h"

// A problem's derivatives against its differences. Each throws Mismatch if they disagree.
namespace strata::opchecking {

/// One backward pass with random weights. `what` names the derivative in a message.
void compare_gradients(const Problem& problem, std::string_view what);

/// `jvp`, with a tangent for each input alone and then for all.
void compare_tangents(const Problem& problem);

}  // namespace strata::opchecking
