#pragma once

#include <strata/nn/lbfgs.h>

#include "training/lbfgs/flat_parameters.h"
#include "training/lbfgs/history.h"

namespace strata::nn {

/// Runs the iterations of one step, and gives the closure's first loss. If it throws, the
/// parameters are as they were, and `history` must be dropped.
[[nodiscard]] Tensor iterate_lbfgs(const Optimizer::Closure& closure,
                                   const FlatParameters& parameters, const LBFGSOptions& options,
                                   CurvatureHistory& history);

}  // namespace strata::nn
