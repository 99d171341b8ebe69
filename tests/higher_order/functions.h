#pragma once

#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

namespace strata {

inline Tensor one_to_three() { return tensor({1.0, 2.0, 3.0}); }
inline Tensor same(const Tensor& x) { return x; }
inline Tensor squared(const Tensor& x) { return x * x; }

}  // namespace strata
