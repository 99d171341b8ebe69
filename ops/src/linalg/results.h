#pragma once

#include <strata/core/tensor.h>

#include <tuple>

namespace strata::linalg_ops {

using TwoTensors = std::tuple<Tensor, Tensor>;
using ThreeTensors = std::tuple<Tensor, Tensor, Tensor>;
using FourTensors = std::tuple<Tensor, Tensor, Tensor, Tensor>;

using TwoSpecs = std::tuple<TensorSpec, TensorSpec>;
using ThreeSpecs = std::tuple<TensorSpec, TensorSpec, TensorSpec>;

}  // namespace strata::linalg_ops
