#pragma once

#include "front/plan.h"

namespace strata::planning {

/// Fills in what `report` says of the newest plan, but for its times. Gives the position of each
/// step that it lists.
std::vector<size_t> describe_plan(const Plan& plan, PlanReport& report);

}  // namespace strata::planning
