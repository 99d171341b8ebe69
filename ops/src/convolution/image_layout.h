#pragma once

#include <strata/core/tensor_spec.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>
#include <strata/ops/sliding_window.h>

// Operators on images give their results in the layout that they are given.
namespace strata {

/// The layout of a tensor whose dimensions after the first two are all spatial.
[[nodiscard]] inline MemoryFormat format_of(const TensorSpec& image) {
  return image.dim() <= 5 ? suggest_memory_format(image, image.dim() - 2)
                          : MemoryFormat::contiguous;
}

/// `index_select` along a dimension after the channels, with its result in `format`.
[[nodiscard]] inline Tensor select_pixels(const Tensor& image, int64_t dim, const Tensor& index,
                                          MemoryFormat format) {
  if (format == MemoryFormat::contiguous) {
    return index_select(image, dim, index);
  }
  return movedim(index_select(movedim(image, 1, -1), dim - 1, index), -1, 1);
}

}  // namespace strata
