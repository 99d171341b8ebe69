#pragma once

#include <strata/nn/optimizers.h>
#include <strata/runtime.h>

// The names under which the shared rows know Strata.
namespace bench {

namespace lib = strata;

using strata::DType;
using strata::nn::Adam;

inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType int64 = DType::int64;
inline constexpr auto channels_last = strata::MemoryFormat::channels_last;

/// The baseline for matrix products and convolutions: the same work given straight to oneDNN.
void add_onednn_rows();

/// The same for linear algebra and LAPACK.
void add_lapack_rows();

/// Three rows for each whole program: NAME under `compile`, NAME_eager and NAME_compile.
void add_program_rows();

}  // namespace bench
