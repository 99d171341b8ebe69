#pragma once

#include <strata/testing/op_database.h>

#include <vector>

namespace strata::sample {

/// Defines the operators too.
[[nodiscard]] std::vector<OpEntry> entries();

}  // namespace strata::sample
