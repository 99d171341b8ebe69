#pragma once

#include "ir/program.h"

namespace strata::planning {

/// Has a product of dequantised 8-bit codes read the codes, and scale its result instead.
void find_integer_products(Program& program);

}  // namespace strata::planning
