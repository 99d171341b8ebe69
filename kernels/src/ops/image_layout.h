#pragma once

#include <strata/core/tensor_spec.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>

// Operators on images give their results in the layout that they are given.
namespace strata {

/// Channels-last if the dimensions of `image` lie in that order and no other, else contiguous.
[[nodiscard]] inline MemoryFormat format_of(const TensorSpec& image) {
  if (image.dim() != 4 && image.dim() != 5) {
    return MemoryFormat::contiguous;
  }
  const MemoryFormat last =
      image.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
  const TensorSpec packed = image.like(image.dtype);
  return packed.is_contiguous(last) && !packed.is_contiguous() ? last : MemoryFormat::contiguous;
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
