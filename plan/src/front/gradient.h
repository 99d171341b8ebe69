#pragma once

#include "front/instance.h"

// How the tape comes to know of a plan's run.
namespace strata::planning {

/// What the node of such a run is called.
[[nodiscard]] const Op& joint_call_op();

/// Runs a plan, and gives its results the histories that the function would.
[[nodiscard]] Values run_on_tape(Instance& instance, Arguments args, Arguments places);

}  // namespace strata::planning
