#pragma once

#include "convolution/convolution.h"

namespace strata::cpu {

/// Strata's own kernel for the float32 features of channels-last images, with their bias. Returns
/// false, having written nothing, for a task that it does not suit.
[[nodiscard]] bool try_indirect_convolution(const Convolution& task);

}  // namespace strata::cpu
