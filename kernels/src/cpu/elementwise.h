#pragma once

#include <strata/core/tensor.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "cpu/geometry.h"

// The strided-loop engine. It broadcasts, reorders and merges dimensions, converts between dtypes
// and shares the work among threads, so that an operator only ever sees plain arrays of float,
// double or int64. It is no template, so an operator costs the build just its inner loops.
namespace strata::cpu {

inline constexpr size_t max_inputs = max_operands - 1;

/// How many elements make it worth waking a thread.
inline constexpr int64_t elementwise_grain = 16384;

/// One piece of work for an operator: arrays of `count` elements of `accumulation_dtype(dtype)`.
struct Block {
  [[nodiscard]] bool repeats(size_t input) const { return ((repeated >> input) & 1U) != 0; }

  /// The dtype that the call's operands are promoted to.
  DType dtype = default_dtype;
  /// Bit i is set if input i is one element that stands for all.
  uint32_t repeated = 0;
  int64_t count = 0;
  /// May be the very same array as an input.
  void* out = nullptr;
  /// Null for an absent argument.
  std::array<const void*, max_inputs> in{};
  /// The call's string argument, if it has one.
  std::string_view option;
};

using BlockFunction = void (*)(const Block&);

/// A tensor, a number or neither.
struct Input {
  const Tensor* tensor = nullptr;
  const Scalar* number = nullptr;
  /// Goes straight to the compute type, without being rounded to the promoted dtype on the way.
  bool is_exact = false;
};

/// Fills `out` with `function` of the inputs, which must broadcast to its shape. Inputs and results
/// pass through `dtype`. The inputs may overlap `out` in any way.
void map_elements(const Tensor& out, std::span<const Input> inputs, DType dtype,
                  BlockFunction function, std::string_view option = {});

/// Writes `source`, broadcast and converted, to `out`. They may overlap in any way.
void copy_elements(const Tensor& out, const Tensor& source);

/// Sets every element of `out`, which may be an expanded tensor.
void fill_elements(const Tensor& out, const Scalar& value);

}  // namespace strata::cpu
