#pragma once

#include <strata/dispatch/op.h>

#include "cpu/elementwise.h"

namespace strata::cpu {

/// Lets `op` be a link of a `PointwiseChain`. Called only while the built-ins are being defined.
void offer_to_chains(const Op& op, BlockFunction loop);

}  // namespace strata::cpu
