#pragma once

#include <strata/core/tensor.h>

#include <tuple>

#pragma GCC visibility push(default)

// Max pooling to any smaller size, with windows at random steps. They give the maxima, and their
// indices in the flattened plane. `random_samples` has shape [batch, channels, 2 or 3], and is
// usually `rand` of that.
namespace strata {

[[nodiscard]] std::tuple<Tensor, Tensor> fractional_max_pool2d(const Tensor& self,
                                                               const Dims& kernel_size,
                                                               const Dims& output_size,
                                                               const Tensor& random_samples);
[[nodiscard]] std::tuple<Tensor, Tensor> fractional_max_pool3d(const Tensor& self,
                                                               const Dims& kernel_size,
                                                               const Dims& output_size,
                                                               const Tensor& random_samples);

}  // namespace strata

#pragma GCC visibility pop
