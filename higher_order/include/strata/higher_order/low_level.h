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

/// Runs `body` on both lists. It is what `functionalize` makes of a call whose functions write: the
/// body makes that call on clones of `copied`, and returns those too.
[[nodiscard]] std::vector<Tensor> on_copies(const CallablePtr& body,
                                            const std::vector<Tensor>& copied,
                                            const std::vector<Tensor>& operands);

/// `count`, or under `vmap` the greatest over the batch: the steps of the longest `while_loop`.
[[nodiscard]] Tensor longest(const Tensor& count);

}  // namespace strata::low_level

#pragma GCC visibility pop
