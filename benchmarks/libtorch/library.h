#pragma once

#include <ATen/ATen.h>
#include <torch/optim/adam.h>

// The names under which the shared rows know libtorch.
namespace bench {

// The factories of `at` do less than those of `torch`, so they are the harder ones to beat.
namespace lib = at;

using DType = at::ScalarType;
using torch::optim::Adam;

inline constexpr DType bfloat16 = at::kBFloat16;
inline constexpr DType float32 = at::kFloat;
inline constexpr DType float64 = at::kDouble;
inline constexpr DType int64 = at::kLong;
inline constexpr auto channels_last = at::MemoryFormat::ChannelsLast;

}  // namespace bench
