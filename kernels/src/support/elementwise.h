#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#include "support/geometry.h"
#include "support/tiling.h"

// Copies and fills of tensors of any strides, and the tests of overlap that a write needs.
namespace strata::cpu {

/// Writes `source`, broadcast and converted, to `out`. They may overlap in any way.
void copy_elements(const Tensor& out, const Tensor& source);

/// Sets every element of `out`, which may be an expanded tensor.
void fill_elements(const Tensor& out, const Scalar& value);

/// A dense copy, for a tensor that is about to be overwritten while it is read.
[[nodiscard]] Tensor snapshot(const Tensor& tensor);

/// The bytes from a tensor's first element to the end of its last.
[[nodiscard]] int64_t spanned_bytes(const TensorSpec& spec);

/// Whether, if both start at one address, each element of `out` lies exactly where the matching one
/// of the broadcast `input` does. A loop may then read one as it writes the other.
[[nodiscard]] bool has_matching_strides(const TensorSpec& out, const TensorSpec& input);

/// By address rather than by storage, since two storages may wrap the same memory.
[[nodiscard]] inline bool ranges_overlap(const std::byte* a, int64_t a_bytes, const std::byte* b,
                                         int64_t b_bytes) {
  const auto distance = reinterpret_cast<intptr_t>(b) - reinterpret_cast<intptr_t>(a);
  return distance < a_bytes && -distance < b_bytes;
}

}  // namespace strata::cpu
