#pragma once

#include <strata/autograd/autograd.h>
#include <strata/kernels/factories.h>

namespace strata {

inline Tensor leaf(const NestedList& values) { return tensor(values).requires_grad_(); }

}  // namespace strata
