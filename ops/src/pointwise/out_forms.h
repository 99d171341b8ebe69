#pragma once

#include <strata/dispatch/schema.h>

namespace strata {

/// The schema of the `out` form of a pointwise operator, spelled as in ATen.
[[nodiscard]] Schema pointwise_out_schema(const Schema& functional);

}  // namespace strata
