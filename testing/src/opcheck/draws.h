#pragma once

#include "trial.h"

// What a kernel does to generators. Each throws Mismatch for a fault.
namespace strata::opchecking {

/// The kernel draws only if it is tagged `random`, and then from the generator that it is given.
void require_declared_draws(const Trial& trial);

/// A call that draws moves its generator on, so that the next gives other numbers.
void require_fresh_draws(const Trial& trial);

}  // namespace strata::opchecking
