#pragma once

#include <strata/dispatch/op.h>

#include <cstddef>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// Up to `count` calls that `op` accepts and that give finite results, the same ones on every run.
/// They are found by trying arguments that suit its schema, so `op` must refuse bad ones. It is for
/// composites, which have no entry in the op database.
[[nodiscard]] std::vector<Values> samples_from_schema(const Op& op, DType dtype, size_t count);

}  // namespace strata

#pragma GCC visibility pop
