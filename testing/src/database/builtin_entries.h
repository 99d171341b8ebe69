#pragma once

#include <strata/testing/op_database.h>

#include <vector>

namespace strata::detail {

/// An entry for each built-in primitive, and for the composites that have one.
[[nodiscard]] std::vector<OpEntry> builtin_op_entries();

}  // namespace strata::detail
