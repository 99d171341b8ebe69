#pragma once

#include <strata/dispatch/callable.h>

#include <span>
#include <string>

#pragma GCC visibility push(default)

// The operators by which a trace keeps what its function did about gradients. See
// <strata/kernels/low_level.h>.
namespace strata::low_level {

/// Registers `hook` for the gradient of `self`, if that requires grad.
void register_hook(const Tensor& self, const CallablePtr& hook);

/// Throws GuardError unless `self.requires_grad()` is `expected`.
void assert_requires_grad(const Tensor& self, bool expected);

/// Has a derivative of `self` with respect to `sources` throw AutogradError, with `reason`
/// as its message.
void forbid_gradient(const Tensor& self, std::span<const Tensor> sources,
                     const std::string& reason);

}  // namespace strata::low_level

#pragma GCC visibility pop
