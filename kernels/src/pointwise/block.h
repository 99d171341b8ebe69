#pragma once

#include <strata/core/dtype.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

// All that a pointwise operator's loop sees: plain arrays of float, double or int64, or of complex
// numbers for a loop that is meant for those. The driver is no template, so an operator costs the
// build just its inner loops.
namespace strata::cpu {

inline constexpr size_t max_inputs = 4;

/// One piece of work for an operator: arrays of `count` elements of `compute_dtype`.
struct Block {
  [[nodiscard]] bool repeats(size_t input) const { return ((repeated >> input) & 1U) != 0; }

  /// The dtype that the call's operands are promoted to.
  DType dtype = default_dtype;
  /// Its `accumulation_dtype`.
  DType compute_dtype = default_dtype;
  /// Bit i is set if input i is one element that stands for all.
  uint32_t repeated = 0;
  int64_t count = 0;
  /// May be the very same array as an input.
  void* out = nullptr;
  /// Null for an absent argument.
  std::array<const void*, max_inputs> in{};
  /// The call's string argument, if it has one.
  std::string_view option = {};
};

using BlockFunction = void (*)(const Block&);

}  // namespace strata::cpu
