#pragma once

#include <strata/dispatch/op.h>

#pragma GCC visibility push(default)

namespace strata {

/// Where the new results of a call belong: on its `Device` argument, else with its first tensor if
/// the operator is tagged `crosses_devices`, else with its tensors that are not on CPU.
[[nodiscard]] Device result_device(const Op& op, Arguments args);

}  // namespace strata

#pragma GCC visibility pop
