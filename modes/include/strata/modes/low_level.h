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

/// Has a derivative of `self` with respect to `sources` throw AutogradError. `origin` names the
/// operator whose result a mode replaced by `self`.
void forbid_gradient(const Tensor& self, std::span<const Tensor> sources,
                     const std::string& origin);

}  // namespace strata::low_level

#pragma GCC visibility pop
