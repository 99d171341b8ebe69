#pragma once

#include <strata/dispatch/callable.h>

#include <vector>

#pragma GCC visibility push(default)

// The operators that the other higher-order operators are made of. See
// <strata/kernels/low_level.h>.
namespace strata::low_level {

/// The call beneath `custom_vjp`, `custom_jvp` and `custom_vmap`, whose rules `function` carries.
[[nodiscard]] std::vector<Tensor> custom_call(const std::vector<Tensor>& operands,
                                              const CallablePtr& function);

/// `count`, or under `vmap` the greatest over the batch: the steps of the longest `while_loop`.
[[nodiscard]] Tensor longest(const Tensor& count);

}  // namespace strata::low_level

#pragma GCC visibility pop
