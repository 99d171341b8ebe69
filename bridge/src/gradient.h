#pragma once

#include <strata/dispatch/library.h>

#include "call.h"

namespace strata::bridge {

/// Gives `op` the gradient that libtorch's autograd finds for `forward`, if it is of a kind that
/// can have one.
///
/// The rule calls an operator of its own, `NAME_torch_vjp`, which runs `forward` again on
/// libtorch's tape, with copies of what it writes, and then backward. Keeping that tape from the
/// first call would be quicker, but a trace, a fake or a batch has no tape to keep, and they all
/// understand an operator.
void add_gradient(Library& library, const Op& op, const StackFunction& forward);

}  // namespace strata::bridge
